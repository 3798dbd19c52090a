#include "compiler/worker/standalone.h"

#include <google/protobuf/text_format.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "compiler/resolve/limits.h"
#include "compiler/resolve/request.h"
#include "compiler/resolve/vendor_files.h"
#include "compiler/split/extract.h"
#include "compiler/worker/fatal_errors.h"
#include "compiler/worker/local_jobs.h"
#include "compiler/worker/sandbox.h"
#include "support/files.h"
#include "support/formatting.h"
#include "support/request_file.h"
#include "support/results.h"
#include "support/text.h"

namespace passmill::compiler {
namespace {

constexpr int kFailed = 1;
constexpr int kMistake = 2;

struct Command {
  std::string file;
  std::vector<std::string> targets;
  std::string options;
  std::string output;
  bool print_parts = false;
  unsigned max_nesting = resolve::kDefaultNesting;
  resolve::GivenFolders folders;
};

void addFlags(CLI::App& app, Command& command) {
  app.set_version_flag("--version", "passmill-worker " PASSMILL_VERSION);
  app.add_option("FILE", command.file, "A request that passmill saved, or a module")->required();
  app.add_option("-t,--target", command.targets, "In place of the request's targets")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--options", command.options,
                 "More of passmill.v1.Options, as protobuf text: 'opt_level: 0 emit: EMIT_ASM'");
  app.add_option("-o,--output", command.output, "Write the output here; - is standard output");
  app.add_flag("--print-parts", command.print_parts,
               "Print the parts that the module is split into, in place of compiling them");
  app.add_option("--max-nesting", command.max_nesting, "As for passmilld");
  for (const resolve::VendorRules* vendor : resolve::vendorRules()) {
    if (vendor->installation == nullptr) continue;
    const std::string flag(vendor->installation->flag);
    app.add_option("--" + flag, command.folders[flag], std::string(vendor->installation->help))
        ->check(CLI::ExistingDirectory);
  }
}

void say(const std::string& line) { std::fprintf(stderr, "%s\n", printable(line).c_str()); }

absl::StatusOr<v1::CompileRequest> readRequest(const Command& command) {
  std::optional<std::string> contents = readFile(command.file);
  if (!contents) return absl::NotFoundError("cannot read " + command.file + ": " + lastError());
  absl::StatusOr<v1::CompileRequest> request = v1::CompileRequest();
  if (looksLikeSavedRequest(*contents)) {
    request = decodeRequest(*contents);
    if (!request.ok()) return request;
  } else {
    request->set_module(std::move(*contents));
  }
  // The request is run to see what this program does with it.
  request->clear_require_toolchain();
  if (!command.targets.empty())
    request->mutable_targets()->Assign(command.targets.begin(), command.targets.end());
  if (!google::protobuf::TextFormat::MergeFromString(command.options, request->mutable_options()))
    return absl::InvalidArgumentError("--options is not a passmill.v1.Options in protobuf text");
  if (!request->options().ptxas().empty()) {
    return absl::InvalidArgumentError(
        "only a daemon runs the ptxas that a request names; give its folder as --cuda-path, and "
        "--options 'ptxas: \"\"'");
  }
  return request;
}

void printDiagnostics(const v1::Result& result, const std::string& input) {
  std::fputs(result.printed_ir().c_str(), stderr);
  for (const v1::Diagnostic& diagnostic : result.diagnostics())
    say(formatDiagnostic(diagnostic, input));
}

std::string listParts(const worker::Continuation& continuation) {
  if (continuation.steps().empty()) return "; the module stays whole\n";
  std::string text;
  for (const worker::Step& step : continuation.steps()) {
    if (step.needs().empty())
      text += "; part " + step.name() + "\n" + printPart(step.input()) + "\n";
  }
  return text;
}

bool writeOutput(const std::string& path, std::string_view bytes) {
  const bool written =
      path == "-" ? writeAll(STDOUT_FILENO, bytes) : replaceFile(path, bytes, 0666);
  if (!written) say("cannot write " + path + ": " + lastError());
  return written;
}

// Returns whether it succeeded.
bool runTarget(const resolve::TargetJob& target, const std::string& module, const Command& command,
               LocalJobs& jobs) {
  if (command.print_parts) {
    const worker::JobResult reply = jobs.runOne(target.job, module);
    return reply.result().outcome() == v1::OUTCOME_OK &&
           writeOutput("-", listParts(reply.continuation()));
  }
  const v1::Result result = jobs.runAll(target.job, module);
  if (result.outcome() != v1::OUTCOME_OK) return false;
  if (!command.output.empty()) return writeOutput(command.output, result.output());
  say(target.spelling + ": ok, " + formatBytes(result.output().size()));
  return true;
}

absl::StatusOr<bool> run(const Command& command) {
  const absl::StatusOr<v1::CompileRequest> request = readRequest(command);
  if (!request.ok()) return request.status();
  v1::Limits limits;
  limits.set_nesting(command.max_nesting);
  limits.set_output_bytes(resolve::kDefaultOutputBytes);
  worker::limitResources(limits.output_bytes());
  catchFatalErrors(OnAbort::kTrap);
  const Backends backends(
      ToolFiles(resolve::VendorFileSearch(command.folders, /*is_private=*/false).find()));
  const v1::DescribeResponse known = backends.describe();
  LocalJobs jobs(backends, limits, [&](const worker::JobResult& reply) {
    printDiagnostics(reply.result(), command.file);
  });

  auto targets = resolve::resolveRequest(*request, known);
  if (!targets.ok()) return targets.status();
  if (targets->empty()) {
    v1::Result identified = jobs.runAll(resolve::identifyJob(*request), request->module());
    if (identified.outcome() != v1::OUTCOME_OK) return false;
    absl::Status status = resolve::addNamedTarget(*request, known, identified, *targets);
    if (!status.ok()) return status;
    if (targets->empty()) printDiagnostics(identified, command.file);
  }
  if (targets->size() > 1 && !command.output.empty() && command.output != "-")
    return absl::InvalidArgumentError("-o takes the output of one target; choose it with -t");
  bool succeeded = !targets->empty();
  for (const resolve::TargetJob& target : *targets)
    succeeded &= runTarget(target, request->module(), command, jobs);
  return succeeded;
}

}  // namespace

int runStandalone(int argc, const char* const* argv) {
  CLI::App app(
      "Compiles one request in this process, for a debugger or a test. There is no daemon, no "
      "cache, no sandbox and no time limit.",
      "passmill-worker");
  Command command;
  addFlags(app, command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    const int status = app.exit(error);
    std::cout.flush();
    return status == 0 ? 0 : kMistake;
  }
  const absl::StatusOr<bool> succeeded = run(command);
  if (succeeded.ok()) return *succeeded ? 0 : kFailed;
  say("passmill-worker: " + std::string(succeeded.status().message()));
  return kMistake;
}

}  // namespace passmill::compiler
