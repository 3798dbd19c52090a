// A step is portable if it is a tool's, and its arguments name only its own files. It then runs in
// the folder of those files, here as on the service, and its key is its tool, words and inputs. Any
// other step runs in the user's folder, and is traced.
#include "client/launcher/run/runner.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "client/launcher/run/source_stamps.h"
#include "client/launcher/run/tool_version.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

Digest keyOf(const toolchain::Tool& tool, const toolchain::ToolCall& call) {
  std::vector<std::string> fields = call.arguments;
  fields.emplace_back(storage::bytesOf(tool.digest));
  for (const auto& input : call.inputs)
    fields.push_back(input.name + digestOfBytes(input.contents));
  return makeKey("tool", fields);
}

Product productOf(const Step& step, const Messages& messages, std::vector<std::string> outputs,
                  double seconds) {
  Product product;
  (*product.mutable_seconds())[step.name] = seconds;
  product.set_standard_output(messages.standard_output);
  product.set_standard_error(messages.standard_error);
  for (std::string& output : outputs) product.add_files()->set_contents(std::move(output));
  return product;
}

// Nothing if an output is missing.
std::optional<Product> collect(const Step& step, const StepResult& result) {
  std::vector<std::string> outputs;
  for (const std::string& file : step.outputs) {
    absl::StatusOr<std::string> contents = readWorkFile(file);
    if (!contents.ok()) return std::nullopt;
    outputs.push_back(*std::move(contents));
  }
  return productOf(step, result.messages, std::move(outputs), result.cost_seconds);
}

absl::StatusOr<StepResult> restore(const Step& step, const Product& product, StepResult result) {
  if (std::cmp_not_equal(product.files_size(), step.outputs.size())) {
    return absl::DataLossError("a result has other outputs than its step");
  }
  for (size_t i = 0; const Product::File& file : product.files()) {
    if (auto written = writeWorkFile(step.outputs[i++], file.contents()); !written.ok()) {
      return written;
    }
  }
  result.messages = {product.standard_output(), product.standard_error()};
  for (const auto& [name, seconds] : product.seconds()) result.cost_seconds += seconds;
  return result;
}

bool isBare(const Step& step, const Product& product) {
  const auto isSpoilt = [&](const Product::File& file) {
    return std::ranges::any_of(step.spoilers, [&](const std::string& spoiler) {
      return file.contents().find(spoiler) != std::string::npos;
    });
  };
  return product.standard_output().empty() && product.standard_error().empty() &&
         std::ranges::none_of(product.files(), isSpoilt);
}

absl::StatusOr<Facts> factsAbout(const std::vector<fs::path>& files, Inspector& inspector) {
  Trace trace;
  for (const fs::path& file : files) trace.questions.emplace(Fact::QUESTION_CONTENTS, file);
  return settle(trace, inspector);
}

}  // namespace

absl::StatusOr<StepResult> Runner::run(const Step& step, Cpus::Claim& cpu,
                                       const std::stop_token& stop) {
  if (step.way != nullptr) {
    const auto runOne = [&](const Command& command) {
      return runTraced({.command = command, .links = step.links}, cpu, stop);
    };
    return step.way(step, {workshop_, inspector_, memo_, cpu, stop, runOne});
  }
  if (!step.tool) return runTraced(step, cpu, stop);
  const absl::StatusOr<Portable> portable = asPortable(step, *step.tool);
  if (portable.ok()) return runPortable(step, *portable, cpu, stop);
  absl::StatusOr<StepResult> result = runTraced(step, cpu, stop);
  if (result.ok()) result->why_here = std::string(portable.status().message());
  return result;
}

absl::StatusOr<Runner::Portable> Runner::asPortable(const Step& step, toolchain::ToolKind kind) {
  if (step.outputs.empty()) return absl::FailedPreconditionError("it writes the command's output");
  Portable portable{.tool = {}, .call = {}, .folder = fs::path(step.outputs.front()).parent_path()};
  const auto nameOf = [prefix = portable.folder.native() + '/'](const std::string& word) {
    return absl::StrReplaceAll(word, {{prefix, ""}});
  };
  toolchain::ToolCall& call = portable.call;
  std::transform(step.command.begin() + 1, step.command.end(), std::back_inserter(call.arguments),
                 nameOf);
  std::ranges::transform(step.outputs, std::back_inserter(call.outputs), nameOf);
  for (const std::string& input : step.inputs) {
    absl::StatusOr<std::string> contents = readWorkFile(input);
    if (!contents.ok()) return contents.status();
    if (kind == toolchain::ToolKind::kPtxas) {
      StampedPtx stamped = stampSources(*contents);
      if (!stamped.usable) return absl::FailedPreconditionError("a source file has no time");
      portable.needs_users_folder |= stamped.has_relative_path;
      *contents = std::move(stamped.text);
    }
    call.inputs.push_back({.name = nameOf(input), .contents = *std::move(contents)});
  }
  if (absl::Status allowed = toolchain::checkCall(kind, call); !allowed.ok()) return allowed;
  if (const std::string name = toolchain::disturbingVariable(kind, workshop_.environment);
      !name.empty()) {
    return absl::FailedPreconditionError("$" + name + " is set");
  }
  {
    const std::scoped_lock lock(mutex_);
    const auto [known, first] = tools_.try_emplace(step.command.front());
    if (first) {
      known->second =
          toolchain::identifyTool(kind, step.command.front(), workshop_.environment,
                                  [&](const fs::path& file) { return inspector_.digestOf(file); });
    }
    if (!known->second.ok()) return known->second.status();
    portable.tool = *known->second;
  }
  return portable;
}

absl::StatusOr<StepResult> Runner::runPortable(const Step& step, const Portable& portable,
                                               Cpus::Claim& cpu, const std::stop_token& stop) {
  std::vector<fs::path> programs = portable.tool.files;
  programs.emplace_back(step.command.front());
  StepResult result;
  result.facts = factsAbout(programs, inspector_);
  const Digest key = keyOf(portable.tool, portable.call);
  if (Product product; memo_.own().get(key, product)) {
    result.where = Where::kCache;
    return restore(step, product, std::move(result));
  }

  absl::StatusOr<ToolRun> remote = runOnService(step, portable, cpu, stop);
  if (remote.ok()) {
    const Product product = productOf(step, {remote->standard_output, remote->standard_error},
                                      std::move(remote->outputs), remote->seconds);
    memo_.own().put(key, product);
    result.where = remote->cached ? Where::kCache : Where::kService;
    return restore(step, product, std::move(result));
  }
  result.why_here = std::string(remote.status().message());
  if (portable.needs_users_folder) {
    absl::StatusOr<StepResult> here = runTraced(step, cpu, stop);
    if (here.ok()) here->why_here = result.why_here;
    return here;
  }
  if (Product product; published_.get(key, product)) {
    memo_.own().put(key, product);
    result.where = Where::kCache;
    return restore(step, product, std::move(result));
  }

  if (!cpu.take(stop)) return absl::CancelledError();
  Command command = portable.call.arguments;
  command.insert(command.begin(), fs::absolute(step.command.front()));
  absl::StatusOr<Ended> ended = runChild(
      {.command = command, .environment = workshop_.environment, .work_folder = portable.folder},
      stop);
  if (!ended.ok()) return ended.status();
  result.status = ended->status;
  result.messages = std::move(ended->messages);
  result.cost_seconds = ended->seconds;
  // The tool may have been replaced meanwhile.
  result.facts = factsAbout(programs, inspector_);
  if (const std::optional<Product> product = collect(step, result);
      product && result.status == 0 && result.facts.ok()) {
    memo_.own().put(key, *product);
    published_.put(key, *product);
  }
  return result;
}

absl::StatusOr<ToolRun> Runner::runOnService(const Step& step, const Portable& portable,
                                             Cpus::Claim& cpu, const std::stop_token& stop) {
  // Other steps can use the CPU while this one waits, unless the daemon needs it.
  if (!service_.isPrivate()) cpu.release();
  if (absl::Status offered = service_.offers(portable.tool); !offered.ok()) {
    if (service_.lacks(portable.tool)) noteMissing(portable.tool);
    return offered;
  }
  if (service_.isPrivate() && !cpu.take(stop)) return absl::CancelledError();
  absl::StatusOr<ToolRun> run =
      service_.run(portable.tool, portable.call, step.target, use_cache_, stop);
  // Only a run here shows that the sandbox is not to blame.
  if (run.ok() && run->status != 0) return absl::AbortedError("it failed on the service");
  return run;
}

void Runner::noteMissing(const toolchain::Tool& tool) {
  {
    const std::scoped_lock lock(mutex_);
    if (!missing_.insert(tool.digest).second) return;
  }
  service_.noteMissing(tool, versionOf(tool, workshop_.environment, workshop_.folder, memo_.own()));
}

absl::StatusOr<std::vector<Digest>> Runner::keysOf(const Step& step) const {
  std::vector<std::string> fields = workshop_.context;
  fields.insert(fields.end(), {inspector_.places().workingFolder(), step.owner});
  for (const std::string& word : step.command) {
    fields.push_back(absl::StrReplaceAll(word, {{workshop_.folder.native(), ""}}));
  }
  std::vector<Digest> keys;
  if (!step.bare_essence.empty()) {
    fields.push_back(step.bare_essence);
    keys.push_back(makeKey("bare step", fields));
    fields.pop_back();
  }
  fields.push_back(step.essence);
  for (const std::string& input : step.essence.empty() ? step.inputs : Command()) {
    const absl::StatusOr<std::string> contents = readWorkFile(input);
    if (!contents.ok()) return contents.status();
    fields.push_back(
        digestOfBytes(step.name == "ptxas" ? stampSources(*contents).text : *contents));
  }
  keys.push_back(makeKey("step", fields));
  return keys;
}

absl::StatusOr<StepResult> Runner::runTraced(const Step& step, Cpus::Claim& cpu,
                                             const std::stop_token& stop) {
  const absl::StatusOr<std::vector<Digest>> keys =
      step.cached && use_cache_ && !step.outputs.empty() ? keysOf(step) : std::vector<Digest>();
  if (!keys.ok()) return keys.status();
  StepResult result;
  for (const Digest& key : *keys) {
    absl::StatusOr<Remembered> found = memo_.find(key);
    if (std::optional<Remembered> shared = found.ok() ? std::nullopt : published_.find(key)) {
      memo_.store(key, *shared);
      found = *std::move(shared);
    }
    if (!found.ok()) continue;
    result.where = Where::kCache;
    result.facts = std::move(found->facts);
    return restore(step, found->product, std::move(result));
  }

  if (!cpu.take(stop)) return absl::CancelledError();
  absl::StatusOr<Ended> ended = runChild({.command = step.command,
                                          .environment = workshop_.environment,
                                          .work_folder = workshop_.folder,
                                          .inspector = &inspector_,
                                          .links = step.links},
                                         stop);
  if (!ended.ok()) return ended.status();
  if (!ended->messages.empty()) ended->trace.questions.emplace(Fact::QUESTION_TERMINAL, "stderr");
  result.status = ended->status;
  result.messages = std::move(ended->messages);
  result.cost_seconds = ended->seconds;
  result.trace = std::move(ended->trace);
  if (keys->empty() || result.status != 0 || !result.trace.changed.empty()) return result;
  result.facts = settle(std::exchange(result.trace, {}), inspector_);
  if (!result.facts.ok()) return result;
  if (std::optional<Product> product = collect(step, result)) {
    const Digest key = isBare(step, *product) ? keys->front() : keys->back();
    const Remembered made{.facts = *result.facts, .product = *std::move(product)};
    memo_.store(key, made);
    published_.store(key, made);
  }
  return result;
}

}  // namespace passmill::launcher
