#include "server/workers/tool_process.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "compiler/worker/sandbox.h"
#include "passmill/v1/build.pb.h"
#include "server/workers/confinement.h"
#include "server/workers/time_report.h"
#include "server/workers/worker_process.h"
#include "support/files.h"
#include "support/formatting.h"
#include "support/results.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using toolchain::ToolKind;

// The dynamic loader's, when it cannot start a program.
constexpr int kNotLoadedStatus = 127;
// Clang's timers cost about an eighth of its time, so only one run in this many has them.
constexpr unsigned kTimedOneIn = 4;
// No file of a call can have this name, so a caller cannot write the report.
constexpr const char* kReportName = "-time-report";

// The loader gives up on a folder of its search path once it has missed a library there and cannot
// stat the folder, as in the sandbox of ptxas. It never gives up on a relative one.
std::string relativeLibraryPath(const toolchain::Tool& tool, const fs::path& working_folder) {
  std::error_code error;
  const fs::path root = fs::path("/").lexically_relative(fs::canonical(working_folder, error));
  std::vector<std::string> folders;
  for (const auto& libraries : {std::span(tool.files), std::span(tool.system_files)}) {
    for (const fs::path& library : libraries) {
      const std::string folder = root / library.parent_path().relative_path();
      if (library != tool.program && std::ranges::count(folders, folder) == 0)
        folders.push_back(folder);
    }
  }
  return "LD_LIBRARY_PATH=" + absl::StrJoin(folders, ":");
}

class Run {
 public:
  Run(const ToolJob& job, const Settings& settings)
      : tool_(*job.tool), call_(job.call), settings_(settings), name_(nameOf(tool_.kind)) {
    static std::atomic<unsigned> runs = 0;
    // A private daemon has no dashboard, and shares its CPUs with the build.
    timed_ = tool_.kind == ToolKind::kClang && !settings.is_private && runs++ % kTimedOneIn == 0;
  }

  absl::Status writeInputs() const {
    if (folder_.path().empty()) return fault("cannot make a folder in $TMPDIR");
    for (const auto& [name, contents] : call_.inputs) {
      const UniqueFd file(
          open((folder_.path() / name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (!file || !writeAll(file.get(), contents))
        return fault("cannot write an input in $TMPDIR");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ProcessStatus> execute(const KeepRunning& keep_running) const {
    std::vector<fs::path> readable = tool_.files;
    readable.insert(readable.end(), tool_.system_files.begin(), tool_.system_files.end());
    // It is the empty source of some of Clang's lines.
    readable.emplace_back("/dev/null");
    if (!confinement_.refusal.ok()) return confinement_.refusal;
    using For = worker::Sandbox::For;
    worker::Sandbox sandbox(confinement_.kind, isPtxas() ? For::kPtxas : For::kTool, readable,
                            folder_.path());
    // The tool has the other end in place of an input, so this one hangs up as soon as it exits.
    // Unlike a pipe, a socket cannot be opened again as /dev/stdin, and then read for ever.
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return fault("cannot make a socket");
    const UniqueFd lifeline(ends[0]);
    shutdown(lifeline.get(), SHUT_WR);
    Process process = start(sandbox, UniqueFd(ends[1]));
    if (!process && sandbox.failedToEnter()) {
      return absl::UnavailableError("cannot set up the sandbox: " + sandbox.describeFailure());
    }
    if (!process) return fault("cannot start it");

    pollfd hangup{.fd = lifeline.get(), .events = 0, .revents = 0};
    const auto tick_millis = static_cast<int>(watchInterval(settings_.limits).count());
    std::optional<ProcessStatus> status;
    for (; !status; status = process.poll()) {
      if (poll(&hangup, 1, tick_millis) > 0)
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      if (!keep_running(residentBytesOf(process.id()))) return absl::CancelledError("stopped");
    }
    return *status;
  }

  // Reading stops after the file that passes the limit.
  [[nodiscard]] uint64_t writtenBytes() const {
    struct stat file{};
    uint64_t bytes = 0;
    for (const UniqueFd* messages : {&standard_output_, &standard_error_}) {
      if (fstat(messages->get(), &file) == 0) bytes += file.st_size;
    }
    for (const std::string& name : call_.outputs) {
      if (stat((folder_.path() / name).c_str(), &file) == 0) bytes += file.st_size;
    }
    return std::min(bytes, 2 * limit());
  }

  absl::StatusOr<v1::Result> collect(const ProcessStatus& status, double seconds) const {
    v1::ToolOutput output;
    output.set_exit_status(status.code);
    if (!readBack(standard_output_, *output.mutable_standard_output()) ||
        !readBack(standard_error_, *output.mutable_standard_error())) {
      return fault("cannot read its messages");
    }
    std::string report;
    if (timed_) {
      report = readFile(folder_.path() / kReportName, limit()).value_or("") +
               takeTimeReport(*output.mutable_standard_error());
    }
    absl::StatusOr<v1::Result> result = judge(status, std::move(output));
    if (!result.ok()) return result;

    result->set_seconds(seconds);
    for (v1::PassTiming& row : parseTimeReport(report)) {
      seconds -= row.seconds();
      *result->add_passes() = std::move(row);
    }
    v1::PassTiming& rest = *result->add_passes();
    rest.set_stage(isPtxas() ? "assemble" : "codegen");
    rest.set_name(name_);
    rest.set_seconds(std::max(seconds, 0.0));
    rest.set_runs(1);
    return result;
  }

 private:
  [[nodiscard]] bool isPtxas() const { return tool_.kind == ToolKind::kPtxas; }
  [[nodiscard]] uint64_t limit() const { return settings_.limits.output_bytes(); }

  [[nodiscard]] absl::Status fault(const char* what) const {
    return absl::UnavailableError(
        absl::StrCat(name_, " on the service: ", what, ": ", lastError()));
  }

  [[nodiscard]] Process start(worker::Sandbox& sandbox, UniqueFd lifeline) const {
    std::vector<std::string> arguments = {tool_.program};
    arguments.insert(arguments.end(), call_.arguments.begin(), call_.arguments.end());
    if (timed_) std::ranges::move(timeReportArguments(kReportName), std::back_inserter(arguments));
    std::vector<std::string> environment =
        isPtxas() ? std::vector{relativeLibraryPath(tool_, folder_.path())} : tool_.environment;
    environment.insert(environment.end(), {"TMPDIR=" + folder_.path().native(), kKeepFreedMemory});
    return Process::start({.arguments = std::move(arguments),
                           .environment = std::move(environment),
                           .folder = folder_.path(),
                           .descriptors = {{STDIN_FILENO, lifeline.get()},
                                           {STDOUT_FILENO, standard_output_.get()},
                                           {STDERR_FILENO, standard_error_.get()}},
                           .close_others = true,
                           .group = ProcessSpec::Group::kOwn,
                           .reset_ignored_signals = true,
                           .stop_with_thread = true,
                           .before_exec = [&] {
                             worker::setResourceLimit(RLIMIT_CORE, 0);
                             worker::limitResources(limit());
                             worker::volunteerForOomKiller();
                             return sandbox.enter() || confinement_.optional;
                           }});
  }

  bool readBack(const UniqueFd& file, std::string& contents) const {
    return lseek(file.get(), 0, SEEK_SET) == 0 && readAll(file.get(), contents, limit() + 1);
  }

  [[nodiscard]] v1::Result tooLarge() const {
    return failedResult(
        v1::OUTCOME_LIMIT,
        absl::StrCat("the output of ", name_, " is too large: the daemon's limit is ",
                     formatBytes(limit()), " (--max-output-size)"));
  }

  // A failure that is the service's must not pass for the tool's own.
  absl::StatusOr<v1::Result> judge(const ProcessStatus& status, v1::ToolOutput output) const {
    constexpr uint64_t kFullDiskBytes = 1 << 20;
    std::error_code error;
    if (!status.ok() && fs::space(folder_.path(), error).available < kFullDiskBytes) {
      return absl::UnavailableError(name_ + " on the service: $TMPDIR is full");
    }
    if (status.signal == SIGXFSZ) return tooLarge();
    if (status.code < 0 || status.code == kNotLoadedStatus) {
      const std::string cause = status.code < 0 ? describeSignal(status.signal) : "it did not load";
      const std::string& said = output.standard_error();
      return failedResult(
          v1::OUTCOME_CRASH,
          absl::StrCat(name_, " crashed (", cause, said.empty() ? "" : "; it said: ", said, ")"));
    }

    uint64_t bytes = output.standard_output().size() + output.standard_error().size();
    for (size_t i = 0; status.ok() && bytes <= limit() && i < call_.outputs.size(); ++i) {
      std::optional<std::string> file = readFile(folder_.path() / call_.outputs[i], limit() + 1);
      if (!file)
        return failedResult(v1::OUTCOME_ERROR, name_ + " did not write " + call_.outputs[i]);
      bytes += file->size();
      output.add_files(*std::move(file));
    }
    if (bytes > limit()) return tooLarge();
    v1::Result result;
    result.set_outcome(status.ok() ? v1::OUTCOME_OK : v1::OUTCOME_ERROR);
    result.set_output(output.SerializeAsString());
    return result;
  }

  const toolchain::Tool& tool_;
  const toolchain::ToolCall& call_;
  const Settings& settings_;
  const Confinement confinement_ = confinementFor(settings_);
  const std::string name_;
  bool timed_ = false;
  const TemporaryFolder folder_{kScratchPrefix};
  const UniqueFd standard_output_{memfd_create("tool output", MFD_CLOEXEC)};
  const UniqueFd standard_error_{memfd_create("tool messages", MFD_CLOEXEC)};
};

}  // namespace

absl::StatusOr<v1::Result> runTool(const ToolJob& job, const Settings& settings,
                                   const KeepRunning& keep_running,
                                   const worker::MakeRoom& make_room) {
  const Clock::time_point start = Clock::now();
  const Run run(job, settings);
  if (absl::Status written = run.writeInputs(); !written.ok()) return written;
  const absl::StatusOr<ProcessStatus> status = run.execute(keep_running);
  if (toolchain::stampOf(job.tool->files) != job.tool->stamp) {
    return absl::FailedPreconditionError(absl::StrCat(std::string(nameOf(job.tool->kind)),
                                                      " was replaced while the job was under way"));
  }
  if (!status.ok()) return status.status();
  if (!make_room(run.writtenBytes())) return absl::CancelledError("no room");
  return run.collect(*status, std::chrono::duration<double>(Clock::now() - start).count());
}

}  // namespace passmill::server
