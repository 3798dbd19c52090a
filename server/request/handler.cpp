#include "server/request/handler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "server/observe/log.h"
#include "server/request/options.h"
#include "server/request/target_names.h"
#include "support/results.h"

namespace passmill::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxTargets = 64;
constexpr double kMaxTimeoutSeconds = 1e8;
// How soon a caller that has left is noticed.
constexpr auto kPollInterval = std::chrono::milliseconds(50);
constexpr int kMaxToolchainChanges = 3;

std::string refusalName(absl::StatusCode code) {
  if (code == absl::StatusCode::kInvalidArgument) return "invalid";
  if (code == absl::StatusCode::kResourceExhausted) return "overloaded";
  if (code == absl::StatusCode::kFailedPrecondition) return "toolchain";
  return code == absl::StatusCode::kCancelled ? "cancelled" : "unavailable";
}

}  // namespace

// One attempt at a request, with one toolchain.
class RequestHandler::Request {
 public:
  Request(RequestHandler& handler, const Arrival& arrival, const v1::CompileRequest& request,
          const Caller& caller, const Toolchain& toolchain, Task task)
      : handler_(handler),
        arrival_(arrival),
        request_(request),
        caller_(caller),
        toolchain_(toolchain),
        task_(std::move(task)) {
    task_.toolchain = toolchain.fingerprint();
  }

  absl::Status answer(Reply& reply) {
    v1::CompileResponse& response = reply.response;
    if (request_.targets_size() > kMaxTargets) {
      return absl::InvalidArgumentError(
          absl::StrCat("a request can have ", kMaxTargets, " targets"));
    }
    if (!(request_.timeout_seconds() >= 0)) {
      return absl::InvalidArgumentError("the timeout must be 0 or more");
    }
    if (!v1::Priority_IsValid(request_.priority())) {
      return absl::InvalidArgumentError("the priority is unknown");
    }
    if (const std::string& required = request_.require_toolchain();
        !required.empty() && required != toolchain_.fingerprint()) {
      return absl::FailedPreconditionError(
          "the daemon has the toolchain " + toolchain_.fingerprint() +
          ", and the request requires '" + excerpt(required) + "'");
    }
    for (const std::string& spelling : request_.targets()) {
      if (absl::Status status = resolve(spelling); !status.ok()) return status;
    }
    if (arrival_.too_large)
      return fail(inputTooLarge(handler_.settings_.limits.input_bytes()), response);
    if (targets_.empty()) {
      absl::StatusOr<v1::Result> named = identify();
      if (!named.ok()) return named.status();
      if (named->outcome() != v1::OUTCOME_OK) return fail(*named, response);
    }

    for (Target& target : targets_) submit(target);
    for (Target& target : targets_) {
      absl::StatusOr<v1::Result> result = collect(target);
      if (!result.ok()) return result.status();
      *response.add_results() = *std::move(result);
      reply.packed_passes.push_back(std::move(target.claim.packed_passes));
    }
    for (size_t i = 0; i < targets_.size(); ++i) {
      handler_.metrics_.countResult(caller_.tenant.space, targets_[i].resolved.chip,
                                    response.results(static_cast<int>(i)),
                                    targets_[i].claim.source);
    }
    return absl::OkStatus();
  }

 private:
  struct Target {
    std::string spelling;
    ResolvedTarget resolved;
    v1::Options options;
    Claim claim;
  };

  absl::Status resolve(const std::string& spelling) {
    auto resolved = resolveTarget(spelling, toolchain_.description);
    if (!resolved.ok()) return resolved.status();
    auto options = resolveOptions(request_.options(), resolved->vendor, toolchain_.description);
    if (!options.ok()) return options.status();
    targets_.push_back({spelling, *std::move(resolved), *std::move(options), {}});
    return absl::OkStatus();
  }

  // Adds the target that the module names.
  absl::StatusOr<v1::Result> identify() {
    Task task = task_;
    task.job.set_kind(worker::Job::KIND_IDENTIFY);
    if (request_.options().emit() == v1::EMIT_MLIR)
      task.job.mutable_options()->set_emit(v1::EMIT_MLIR);
    absl::StatusOr<v1::Result> named = await(handler_.dispatcher_.submit(std::move(task)));
    if (!named.ok() || named->outcome() != v1::OUTCOME_OK) return named;
    if (const auto known = resolveTarget(named->target(), toolchain_.description); !known.ok()) {
      return failedResult(v1::OUTCOME_ERROR,
                          absl::StrCat("the module names an ", known.status().message()));
    }
    if (absl::Status status = resolve(named->target()); !status.ok()) return status;
    return named;
  }

  absl::Status fail(const v1::Result& failure, v1::CompileResponse& response) {
    response = failedResponse(request_, failure);
    for (v1::Result& result : *response.mutable_results()) {
      result.set_toolchain(toolchain_.fingerprint());
      handler_.metrics_.countRefusal(caller_.tenant.space,
                                     enumWord(v1::Outcome_Name(failure.outcome())));
    }
    return absl::OkStatus();
  }

  void submit(Target& target) {
    Task task = task_;
    task.job.set_kind(worker::Job::KIND_COMPILE);
    task.job.set_target(target.resolved.name);
    *task.job.mutable_options() = std::move(target.options);
    target.claim = handler_.dispatcher_.submitAndVerify(std::move(task));
  }

  absl::StatusOr<v1::Result> collect(Target& target) {
    absl::StatusOr<v1::Result> result = await(target.claim);
    if (handler_.dispatcher_.settle(target.claim, result)) result = await(target.claim);
    if (!result.ok()) return result;
    result->set_target(target.spelling);
    result->set_vendor(target.resolved.vendor);
    result->set_key(storage::toHex(target.claim.flight->key()));
    result->set_toolchain(toolchain_.fingerprint());
    result->set_cached(target.claim.source != Source::kCompiled &&
                       result->outcome() == v1::OUTCOME_OK);
    if (result->cached()) {
      for (v1::Kernel& kernel : *result->mutable_kernels()) kernel.set_cached(true);
    }
    if (!request_.trace()) result->clear_jobs();
    return result;
  }

  absl::StatusOr<v1::Result> await(const Claim& claim) {
    const double timeout = request_.timeout_seconds();
    const Clock::time_point deadline =
        arrival_.time +
        std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
            timeout > 0 ? std::min(timeout, kMaxTimeoutSeconds) : kMaxTimeoutSeconds));
    while (!claim.flight->waitUntil(std::min(deadline, Clock::now() + kPollInterval))) {
      if (caller_.has_left()) return absl::CancelledError("the caller left");
      if (Clock::now() >= deadline) {
        const std::string activity = claim.flight->activity();
        return failedResult(
            v1::OUTCOME_TIMEOUT,
            absl::StrCat("timed out after ", timeout, " s ",
                         activity.empty() ? "while waiting for a worker" : activity));
      }
      reportProgress();
    }
    if (claim.exclusive) return std::move(claim.flight->value());
    return claim.flight->value();
  }

  void reportProgress() {
    if (!caller_.on_progress) return;
    Flight::Progress sum;
    for (const Target& target : targets_) {
      const Flight::Progress progress = target.claim.flight->progress();
      sum.done += progress.done;
      sum.total += progress.total;
    }
    caller_.on_progress(sum);
  }

  RequestHandler& handler_;
  const Arrival& arrival_;
  const v1::CompileRequest& request_;
  const Caller& caller_;
  const Toolchain& toolchain_;
  // What all the request's tasks have in common.
  Task task_;
  std::vector<Target> targets_;
};

v1::CompileResponse Reply::unpacked() && {
  auto result = response.mutable_results()->begin();
  for (const std::string& passes : packed_passes) (result++)->MergeFromString(passes);
  return std::move(response);
}

// On the wire, two messages end to end are their merger, and an unknown field is like any other.
v1::CompileResponse Reply::forTheWire() && {
  if (std::ranges::all_of(packed_passes, &std::string::empty)) return std::move(response);
  v1::CompileResponse wire;
  auto& fields = *v1::CompileResponse::GetReflection()->MutableUnknownFields(&wire);
  auto result = response.results().begin();
  for (const std::string& passes : packed_passes) {
    std::string& bytes = *fields.AddLengthDelimited(v1::CompileResponse::kResultsFieldNumber);
    bytes.reserve(result->ByteSizeLong() + passes.size());
    (result++)->AppendToString(&bytes);
    bytes += passes;
  }
  return wire;
}

RequestHandler::Arrival RequestHandler::arrive(const Tenant& tenant,
                                               const v1::CompileRequest& request,
                                               uint64_t module_bytes) {
  const uint64_t limit = settings_.limits.input_bytes();
  uint64_t bytes = std::min(module_bytes, limit + 1);
  for (const std::string& library : request.options().libraries()) bytes += library.size();
  return {.time = Clock::now(),
          .input_bytes = bytes,
          .pass = admission_.enter(tenant.name, bytes > limit ? 0 : bytes),
          .too_large = bytes > limit};
}

// About the time in which a tenth of the queue is done.
uint32_t RequestHandler::retryDelayMillis() const {
  const double seconds =
      metrics_.meanJobSeconds() * metrics_.queue_depth.Value() / settings_.workers / 10;
  return static_cast<uint32_t>(1000 * std::clamp(seconds, 0.1, 10.0));
}

absl::Status RequestHandler::compile(const Arrival& arrival, v1::CompileRequest request,
                                     const Caller& caller, Reply& reply) {
  Task task;
  task.input = std::make_shared<const std::string>(std::move(*request.mutable_module()));
  if (arrival.wanted()) task.input_hash = storage::hashFields({*task.input});
  task.tenant = caller.tenant;
  task.interactive = request.priority() != v1::PRIORITY_BATCH;
  task.use_cache = !request.no_cache();
  task.trace = request.trace();
  task.lane = ++lanes_;
  task.name = "compile";

  absl::Status status = arrival.pass.status();
  for (int attempt = 0; status.ok() ? attempt == 0 : absl::IsAborted(status); ++attempt) {
    const auto toolchain =
        nursery_.toolchain(attempt == 0 ? Nursery::Freshness::kRecent : Nursery::Freshness::kNow);
    status = attempt <= kMaxToolchainChanges
                 ? toolchain.status()
                 : absl::UnavailableError("the toolchain keeps changing");
    if (status.ok())
      status = Request(*this, arrival, request, caller, **toolchain, task).answer(reply);
    if (!status.ok()) reply = {};
  }

  const v1::CompileResponse& response = reply.response;
  const double seconds = std::chrono::duration<double>(Clock::now() - arrival.time).count();
  if (status.ok()) {
    metrics_.countLatency(std::ranges::all_of(response.results(), &v1::Result::cached), seconds);
  } else {
    metrics_.countRefusal(caller.tenant.space, refusalName(status.code()));
  }
  if (arrival.wanted()) metrics_.received_bytes.Increment(static_cast<double>(arrival.input_bytes));
  logRequest(caller.peer, caller.tenant.name, arrival.input_bytes, seconds, status, response);
  return status;
}

}  // namespace passmill::server
