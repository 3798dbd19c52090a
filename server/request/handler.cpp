// RequestHandler::answer is a compile request's whole way through the daemon.
#include "server/request/handler.h"

#include <algorithm>

#include "compiler/resolve/request.h"
#include "server/observe/log.h"
#include "server/request/waiter.h"
#include "support/results.h"

namespace passmill::server {
namespace {

using Clock = std::chrono::steady_clock;

// A job that meets another toolchain than its request was resolved for is ABORTED. The request then
// starts again.
template <class Attempt>
auto retryIfToolchainChanges(const Attempt& attempt) {
  constexpr int kMaxChanges = 3;
  auto answer = attempt(Nursery::Freshness::kRecent);
  for (int changes = 0; changes < kMaxChanges && absl::IsAborted(answer.status()); ++changes) {
    answer = attempt(Nursery::Freshness::kNow);
  }
  if (absl::IsAborted(answer.status())) {
    answer = absl::UnavailableError("the toolchain keeps changing");
  }
  return answer;
}

Task identifyTask(Task task, const v1::CompileRequest& request) {
  task.job = resolve::identifyJob(request);
  task.libraries = nullptr;
  task.verifiable = false;
  return task;
}

// Takes the targets' jobs, and finds the ptxas of those that name one.
absl::StatusOr<std::vector<Task>> compileTasks(const Task& common,
                                               std::vector<resolve::TargetJob>& targets,
                                               PtxasCatalog& catalog,
                                               const v1::DescribeResponse& known) {
  std::vector<Task> tasks;
  tasks.reserve(targets.size());
  for (resolve::TargetJob& target : targets) {
    Task& task = tasks.emplace_back(common);
    task.job = std::move(target.job);
    v1::Options& options = *task.job.mutable_options();
    if (options.ptxas().empty()) continue;
    const auto ptxas = catalog.choose(options.ptxas(), task.tenant, known);
    if (!ptxas.ok()) return ptxas.status();
    options.set_ptxas(ptxas->name);
    task.chosen_tool = ptxas->tool;
  }
  return tasks;
}

// Takes them out of the request, as more of each target's job. Null if there are none.
storage::Bytes takeLibraries(v1::CompileRequest& request) {
  if (request.options().libraries().empty()) return nullptr;
  worker::Job job;
  job.mutable_options()->mutable_libraries()->Swap(request.mutable_options()->mutable_libraries());
  return storage::share(job.SerializeAsString());
}

// End to end. Each is freed as soon as it is copied.
storage::Bytes takeBinaries(v1::BundleRequest& request, uint64_t bytes) {
  std::string binaries;
  binaries.reserve(bytes);
  for (v1::BundleRequest::Entry& entry : *request.mutable_entries())
    binaries += std::exchange(*entry.mutable_binary(), {});
  return storage::share(std::move(binaries));
}

// The ledger's word that a request is too large is a limit like any other.
Product overLimit(const absl::Status& refusal) {
  return productOf(failedResult(v1::OUTCOME_LIMIT, std::string(refusal.message())));
}

// Waits for each target's claim, and adds its result.
absl::StatusOr<Reply> completeReply(Reply reply, const std::vector<resolve::TargetJob>& targets,
                                    std::vector<Claim>& claims, const Waiter& waiter,
                                    const Account& account) {
  absl::Status limit;
  for (size_t i = 0; i < claims.size(); ++i) {
    // After a limit, the other targets are not waited for. Those that are ready hold the room.
    Flight& flight = *claims[i].flight;
    if (limit.ok() || (flight.waitUntil(Clock::now()) && flight.value().ok())) {
      Flight::Value product = waiter.wait(claims[i], claims);
      absl::Status status = product.ok()
                                ? reply.add(targets[i], claims[i], *std::move(product), account)
                                : product.status();
      if (status.ok()) continue;
      if (!absl::IsOutOfRange(status)) return status;
      limit = status;
    }
    reply.add(targets[i], claims[i], overLimit(limit), account).IgnoreError();
  }
  return reply;
}

// The Bundle RPC has no outcomes, only statuses.
absl::StatusOr<storage::Bytes> bundleOf(const Product& product) {
  const v1::Result& result = product.result();
  if (result.outcome() == v1::OUTCOME_OK) return product.output;
  const std::string message = result.diagnostics().empty() ? "" : result.diagnostics(0).message();
  switch (result.outcome()) {
    case v1::OUTCOME_ERROR:
      return absl::InvalidArgumentError(message);
    case v1::OUTCOME_TIMEOUT:
      return absl::DeadlineExceededError(message);
    case v1::OUTCOME_LIMIT:
      return absl::OutOfRangeError(message);
    default:
      return absl::InternalError(message);
  }
}

}  // namespace

absl::StatusOr<Reply> RequestHandler::answer(const Arrival& arrival,
                                             const v1::CompileRequest& request,
                                             const Caller& caller, Task common,
                                             Nursery::Freshness freshness) {
  // 1. Admit. The place was asked for when the request's first bytes arrived.
  const absl::Status& admitted = arrival.pass.status();
  if (!admitted.ok() && !absl::IsOutOfRange(admitted)) return admitted;

  // 2. Resolve the targets and the options to one job for each target.
  const auto toolchain = nursery_.toolchain(freshness);
  if (!toolchain.ok()) return toolchain.status();
  const v1::DescribeResponse& known = (*toolchain)->description;
  Reply reply(known.toolchain(), request.trace());
  if (!admitted.ok()) {
    if (absl::Status valid = resolve::checkRequest(request, known); !valid.ok()) return valid;
    return std::move(reply).failed(request, overLimit(admitted));
  }
  absl::StatusOr<std::vector<resolve::TargetJob>> targets = resolve::resolveRequest(request, known);
  if (!targets.ok()) return targets.status();
  if (arrival.too_large) {
    return std::move(reply).failed(request, productOf(inputTooLarge(known.limits().input_bytes())));
  }
  common.toolchain = known.toolchain();
  common.account = arrival.pass->account;
  common.charge = arrival.pass->charge;
  const Waiter waiter(dispatcher_, caller, arrival.time, request.timeout_seconds());
  if (targets->empty()) {
    // Only a worker may read the module, to see which target it names.
    Claim claim = dispatcher_.submit(identifyTask(common, request));
    Flight::Value named = waiter.wait(claim);
    if (!named.ok()) return named.status();
    // Its timing rows belong only with a failure of its own.
    if (named->result().outcome() == v1::OUTCOME_OK) named->entry.clear_passes();
    absl::Status added =
        resolve::addNamedTarget(request, known, *named->entry.mutable_result(), *targets);
    if (!added.ok()) return added;
    if (targets->empty()) return std::move(reply).failed(request, *named);
  }
  absl::StatusOr<std::vector<Task>> tasks = compileTasks(common, *targets, ptxas_, known);
  if (!tasks.ok()) return tasks.status();

  // 3. Look the jobs up. The dispatcher runs those that miss, and stores their results.
  std::vector<Claim> claims = dispatcher_.submit(*std::move(tasks));

  // 4. Reply.
  return completeReply(std::move(reply), *targets, claims, waiter, common.account);
}

RequestHandler::Arrival RequestHandler::arrive(const Tenant& tenant,
                                               const v1::CompileRequest& request,
                                               uint64_t module_bytes) {
  const uint64_t limit = settings_.limits.input_bytes();
  uint64_t library_bytes = 0;
  for (const std::string& library : request.options().libraries()) library_bytes += library.size();
  const uint64_t bytes = std::min(module_bytes, limit + 1) + library_bytes;
  // Each target gets a copy of the other options, which are several times as large when parsed.
  const uint64_t options = 8 * (request.options().ByteSizeLong() - library_bytes) *
                           (2 + static_cast<uint64_t>(request.targets_size()));
  const uint64_t rest = request.ByteSizeLong() - request.module().size() - library_bytes;
  return {.time = Clock::now(),
          .input_bytes = bytes,
          .pass = admission_.enter(tenant.name, bytes > limit ? 0 : bytes, options + rest),
          .too_large = bytes > limit};
}

absl::StatusOr<Reply> RequestHandler::compile(const Arrival& arrival, v1::CompileRequest request,
                                              const Caller& caller) {
  Task common;
  common.tenant = caller.tenant;
  common.interactive = request.priority() != v1::PRIORITY_BATCH;
  common.use_cache = !request.no_cache();
  common.trace = request.trace();
  common.lane = newLane();
  common.name = "compile";
  common.input = storage::share(std::move(*request.mutable_module()));
  common.libraries = takeLibraries(request);
  if (arrival.wanted()) {
    common.input_hash = common.libraries ? storage::hashFields({*common.input, *common.libraries})
                                         : storage::hashFields({*common.input});
  }
  // Bitcode is denser than text.
  if (common.input->starts_with("BC")) common.memory_per_input_byte *= 5;

  absl::StatusOr<Reply> reply = retryIfToolchainChanges([&](Nursery::Freshness freshness) {
    return answer(arrival, request, caller, common, freshness);
  });
  record(arrival, caller, reply);
  return reply;
}

void RequestHandler::record(const Arrival& arrival, const Caller& caller,
                            const absl::StatusOr<Reply>& reply) {
  const std::string& space = caller.tenant.space;
  const v1::CompileResponse& response =
      reply.ok() ? reply->summary() : v1::CompileResponse::default_instance();
  for (int i = 0; i < response.results_size(); ++i) {
    const v1::Result& result = response.results(i);
    if (reply->lookups().empty()) {
      metrics_.countRefusal(space, enumWord(v1::Outcome_Name(result.outcome())));
    } else {
      metrics_.countResult(space, reply->lookups()[i].chip, result, reply->lookups()[i].source);
      metrics_.sent_bytes.Increment(static_cast<double>(reply->outputs()[i]->size()));
    }
  }
  const double seconds = std::chrono::duration<double>(Clock::now() - arrival.time).count();
  if (reply.ok()) {
    metrics_.countLatency(std::ranges::all_of(response.results(), &v1::Result::cached), seconds);
  } else {
    metrics_.countRefusal(space, refusalName(reply.status()));
  }
  if (arrival.wanted()) metrics_.received_bytes.Increment(static_cast<double>(arrival.input_bytes));
  logRequest(caller.peer, caller.tenant.name, arrival.input_bytes, seconds, reply.status(),
             response, reply.ok() ? reply->outputs() : std::span<const storage::Bytes>());
}

absl::StatusOr<storage::Bytes> RequestHandler::bundle(v1::BundleRequest& request,
                                                      const Caller& caller) {
  uint64_t bytes = 0;
  for (const v1::BundleRequest::Entry& entry : request.entries()) bytes += entry.binary().size();
  // gRPC takes a message that is a little over the limit, and the queue may hold no more than that.
  const auto pass =
      admission_.enter(caller.tenant.name, std::min(bytes, settings_.limits.input_bytes()),
                       request.ByteSizeLong() - bytes);
  if (!pass.ok()) return pass.status();

  Task task;
  task.tenant = caller.tenant;
  task.account = pass->account;
  task.charge = pass->charge;
  task.use_cache = false;
  task.lane = newLane();
  // The input, the bundle and the frame that carries it.
  task.memory_per_input_byte = 3;
  const Waiter waiter(dispatcher_, caller, Clock::now(), /*timeout_seconds=*/0);
  return retryIfToolchainChanges(
      [&](Nursery::Freshness freshness) -> absl::StatusOr<storage::Bytes> {
        const auto toolchain = nursery_.toolchain(freshness);
        if (!toolchain.ok()) return toolchain.status();
        if (!task.input) {
          absl::StatusOr<worker::Job> job = resolve::bundleJob(request, (*toolchain)->description);
          if (!job.ok()) return job.status();
          task.job = *std::move(job);
          task.input = takeBinaries(request, bytes);
        }
        task.toolchain = (*toolchain)->fingerprint();
        Claim claim = dispatcher_.submit(task);
        const Flight::Value made = waiter.wait(claim);
        if (!made.ok()) return made.status();
        return bundleOf(*made);
      });
}

// About the time in which a tenth of the queue is done.
uint32_t RequestHandler::retryDelayMillis() const {
  const double seconds =
      metrics_.meanJobSeconds() * metrics_.queue_depth.Value() / settings_.workers / 10;
  return static_cast<uint32_t>(1000 * std::clamp(seconds, 0.1, 10.0));
}

}  // namespace passmill::server
