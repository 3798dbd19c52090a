// ToolHandler::answer is a step's whole way through the daemon.
#include "server/request/tool_handler.h"

#include <gnu/libc-version.h>

#include <algorithm>
#include <set>

#include "compiler/resolve/request.h"
#include "server/observe/log.h"
#include "server/request/waiter.h"
#include "server/workers/tool_process.h"
#include "support/results.h"
#include "support/text.h"

namespace passmill::server {
namespace {

using Clock = std::chrono::steady_clock;
using Start = ToolHandler::Start;
using toolchain::Tool;
using toolchain::ToolCall;

constexpr int kMaxFiles = 64;
// The kernel takes no longer argument, so a whole line of this size always starts.
constexpr size_t kMaxStartBytes = (size_t{128} << 10) - 1;

// With only its kind and its digest.
absl::StatusOr<Tool> parseTool(const v1::Tool& named) {
  const std::optional<toolchain::ToolKind> kind = toolchain::kindNamed(named.kind());
  const std::optional<storage::Digest> digest = storage::digestFromHex(named.digest());
  if (kind && digest) return Tool{.kind = *kind, .program = {}, .files = {}, .digest = *digest};
  return absl::InvalidArgumentError(
      "a tool is cicc, ptxas or clang, with a digest of 64 hexadecimal digits");
}

// Without the inputs' contents.
absl::StatusOr<ToolCall> parseCall(toolchain::ToolKind kind, const Start& start) {
  if (start.inputs_size() + start.outputs_size() > kMaxFiles ||
      start.ByteSizeLong() > kMaxStartBytes) {
    return absl::InvalidArgumentError("a call has up to 64 files, and 128 KiB of arguments");
  }
  ToolCall call{.arguments = {start.arguments().begin(), start.arguments().end()},
                .inputs = {},
                .outputs = {start.outputs().begin(), start.outputs().end()}};
  std::set<std::string> inputs;
  for (const v1::RunToolRequest::Input& input : start.inputs()) {
    if (!inputs.insert(input.name()).second) {
      return absl::InvalidArgumentError("two inputs have the same name");
    }
    call.inputs.push_back({.name = input.name(), .contents = {}});
  }
  if (absl::Status safe = toolchain::checkCall(kind, call); !safe.ok()) {
    return safe;
  }
  return call;
}

storage::Digest digestOf(const ToolCall& call) {
  storage::Digest digest{};
  const auto add = [&](const char* role, std::string_view word, std::string_view contents) {
    digest = storage::hashFields({storage::bytesOf(digest), role, word, contents});
  };
  for (const std::string& argument : call.arguments) add("argument", argument, "");
  for (const auto& [name, contents] : call.inputs) add("input", name, contents);
  for (const std::string& name : call.outputs) add("output", name, "");
  return digest;
}

// ptxas -v prints its time. cicc makes up a module's name if the source has no external symbol.
bool variesBetweenRuns(const ToolCall& call) {
  return std::ranges::any_of(call.arguments, [](const std::string& word) {
    return word == "-v" || word == "--verbose" || word == "--gen_module_id_file";
  });
}

Task taskOf(ToolJob made, const Start& start, const Tenant& tenant, const Admission::Pass& pass) {
  const auto job = std::make_shared<const ToolJob>(std::move(made));
  Task task;
  task.tool = job;
  task.name = nameOf(job->tool->kind);
  // LLVM folds calls of math functions with the C library's.
  task.toolchain =
      task.name + " " + storage::toHex(job->tool->digest) + " " + gnu_get_libc_version();
  task.tenant = tenant;
  task.account = pass.account;
  task.charge = pass.charge;
  task.interactive = start.priority() != v1::PRIORITY_BATCH;
  task.use_cache = !start.no_cache();
  task.verifiable = !variesBetweenRuns(job->call);
  task.lane = newLane();
  if (task.use_cache) task.input_hash = digestOf(job->call);
  // The queue guesses the job's memory from the largest input.
  task.input = storage::share("");
  for (const ToolCall::File& file : job->call.inputs) {
    if (file.contents.size() > task.input->size()) task.input = {job, &file.contents};
  }
  return task;
}

}  // namespace

absl::StatusOr<Product> ToolHandler::answer(const Start& start, uint64_t input_bytes,
                                            const Upload& upload, const Caller& caller) {
  const Clock::time_point arrival = Clock::now();
  // 1. Resolve the tool, and check its arguments.
  if (absl::Status same = checkToolchain(start.require_toolchain()); !same.ok()) return same;
  const absl::StatusOr<ToolRegistry::Entry> tool = toolFor(start, caller.tenant);
  if (!tool.ok()) return tool.status();
  absl::StatusOr<ToolCall> call = parseCall((*tool)->kind, start);
  if (!call.ok()) return call.status();

  // 2. Admit, and only then take the inputs.
  if (const uint64_t limit = settings_.limits.input_bytes(); input_bytes > limit) {
    return absl::OutOfRangeError(inputTooLarge(limit).diagnostics(0).message());
  }
  const auto pass = admission_.enter(caller.tenant.name, input_bytes);
  if (!pass.ok()) return pass.status();
  for (int i = 0; i < start.inputs_size(); ++i) {
    absl::StatusOr<std::string> contents = upload(start.inputs(i).size());
    if (!contents.ok()) return contents.status();
    call->inputs[i].contents = *std::move(contents);
  }
  // Some arguments are portable only with some inputs.
  if (absl::Status safe = toolchain::checkCall((*tool)->kind, *call); !safe.ok()) return safe;
  metrics_.general().received_bytes.Increment(static_cast<double>(input_bytes));

  // 3. Look the job up. The dispatcher runs it if it misses, and stores its result.
  Claim claim = dispatcher_.submit(taskOf({*tool, *std::move(call)}, start, caller.tenant, *pass));
  Flight::Value product = Waiter(dispatcher_, caller, arrival, /*timeout_seconds=*/0).wait(claim);
  if (!product.ok()) return product;

  // 4. Reply.
  v1::Result& result = *product->entry.mutable_result();
  result.MergeFromString(product->entry.passes());
  result.set_cached(claim.source != Source::kCompiled && result.outcome() == v1::OUTCOME_OK);
  if (!start.no_cache()) result.set_key(storage::toHex(claim.flight->key()));
  metrics_.countStep(caller.tenant, start.tool(), start.target(), result, claim.source);
  metrics_.general().sent_bytes.Increment(static_cast<double>(product->output->size()));
  return product;
}

absl::StatusOr<Product> ToolHandler::run(const Start& start, const Upload& upload,
                                         const Caller& caller) {
  const Clock::time_point arrival = Clock::now();
  uint64_t bytes = 0;
  for (const v1::RunToolRequest::Input& input : start.inputs()) {
    bytes += std::min(input.size(), settings_.limits.input_bytes() + 1);
  }
  absl::StatusOr<Product> product = answer(start, bytes, upload, caller);
  const double seconds = std::chrono::duration<double>(Clock::now() - arrival).count();

  v1::CompileResponse logged;
  std::span<const storage::Bytes> output;
  if (product.ok()) {
    constexpr size_t kMaxTargetBytes = 64;
    v1::Result& result = *product->entry.mutable_result();
    result.set_target(validUtf8(start.target().substr(0, kMaxTargetBytes)));
    metrics_.general().countLatency(result.cached(), seconds);
    *logged.add_results() = result;
    output = {&product->output, 1};
  } else {
    metrics_.general().countRefusal(caller.tenant.space, refusalName(product.status()));
  }
  logRequest(caller.peer, caller.tenant.name, bytes, seconds, product.status(), logged, output);
  return product;
}

absl::StatusOr<v1::GreetResponse> ToolHandler::greet(const v1::GreetRequest& request,
                                                     const Tenant& tenant) {
  // A private daemon that is greeted is not idle.
  if (const auto pass = admission_.enter(tenant.name, 0); !pass.ok()) return pass.status();
  if (absl::Status same = checkToolchain(request.require_toolchain()); !same.ok()) return same;
  if (request.has_require_tool()) {
    if (const auto tool = registered(request.require_tool()); !tool.ok()) return tool.status();
  }
  v1::GreetResponse response;
  for (const ToolRegistry::Entry& tool : tools_.all()) {
    v1::Tool& listed = *response.add_tools();
    listed.set_kind(std::string(nameOf(tool->kind)));
    listed.set_digest(storage::toHex(tool->digest));
  }
  response.set_may_publish(tenant.mayPublish());
  response.set_takes_installations(checkMayNamePaths(settings_, tenant).ok());
  return response;
}

absl::Status ToolHandler::checkToolchain(const std::string& required) {
  if (required.empty()) return absl::OkStatus();
  const auto toolchain = nursery_.toolchain();
  if (!toolchain.ok()) return toolchain.status();
  return resolve::checkToolchain(required, (*toolchain)->description);
}

absl::StatusOr<ToolRegistry::Entry> ToolHandler::registered(const v1::Tool& wanted) {
  const absl::StatusOr<Tool> named = parseTool(wanted);
  if (!named.ok()) return named.status();
  if (ToolRegistry::Entry tool = tools_.find(named->kind, named->digest)) return tool;
  return toolchain::notRegistered(*named);
}

// The daemon takes its user's word for the digest, which saves hashing hundreds of megabytes again.
// The stamp shows that the files are still those that the digest was made from.
absl::StatusOr<ToolRegistry::Entry> ToolHandler::toolFor(const Start& start, const Tenant& tenant) {
  if (!start.has_installation()) return registered(start.tool());
  if (absl::Status allowed = checkMayNamePaths(settings_, tenant); !allowed.ok()) return allowed;
  absl::StatusOr<Tool> tool = parseTool(start.tool());
  if (!tool.ok()) return tool.status();
  const v1::Installation& place = start.installation();
  tool->program = place.program();
  tool->files.assign(place.files().begin(), place.files().end());
  tool->system_files.assign(place.system_files().begin(), place.system_files().end());
  tool->environment.assign(place.environment().begin(), place.environment().end());
  tool->stamp = toolchain::stampOf(tool->files);
  if (storage::toHex(tool->stamp) != place.stamp()) {
    return absl::FailedPreconditionError(validUtf8(place.program()) +
                                         " has changed since it was read");
  }
  return std::make_shared<const Tool>(*std::move(tool));
}

}  // namespace passmill::server
