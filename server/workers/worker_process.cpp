#include "server/workers/worker_process.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>

#include "support/files.h"

namespace passmill::server {
namespace {

UniqueFd openSizes(pid_t pid) {
  return UniqueFd(open(absl::StrCat("/proc/", pid, "/statm").c_str(), O_RDONLY | O_CLOEXEC));
}

uint64_t residentBytesIn(const UniqueFd& sizes) {
  std::array<char, 128> text{};
  if (pread(sizes.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  const std::pair<absl::string_view, absl::string_view> total_and_resident =
      absl::StrSplit(text.data(), ' ');
  uint64_t pages = 0;
  if (!absl::SimpleAtoi(total_and_resident.second, &pages)) return 0;
  return pages * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

std::chrono::milliseconds watchInterval(const v1::Limits& limits) {
  // A process can fill about 4 MiB in a millisecond. It may pass its limit by a sixteenth.
  constexpr uint64_t kBytesPerMillisecond = uint64_t{4} << 20;
  return std::chrono::milliseconds(
      std::clamp<uint64_t>(limits.job_memory_bytes() / 16 / kBytesPerMillisecond, 10, 50));
}

uint64_t residentBytesOf(pid_t pid) { return residentBytesIn(openSizes(pid)); }

std::string describeSignal(int signal) {
  const char* description = sigdescr_np(signal);
  return absl::StrCat("signal ", signal, ", ", description ? description : "unknown");
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::launch(const ToolchainFiles& files,
                                                                     worker::SandboxKind sandbox) {
  const auto failure = [&] {
    return absl::UnavailableError("cannot start " + files.worker.native() + ": " + lastError());
  };
  std::unique_ptr<WorkerProcess> process(new WorkerProcess);
  process->files_ = files;

  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0) return failure();
  process->socket_ = UniqueFd(pair[0]);
  const UniqueFd their_socket(pair[1]);
  const timeval tick{.tv_sec = 0, .tv_usec = 1000 * watchInterval(files.setup.limits()).count()};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(pair[0], SOL_SOCKET, option, &tick, sizeof tick);
  }
  process->output_ = UniqueFd(memfd_create("worker output", MFD_CLOEXEC));

  // Sealed, because reading a page that the worker had cut off would kill the daemon.
  const UniqueFd page(memfd_create("breadcrumb", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  constexpr size_t kPageBytes = sizeof(worker::Breadcrumb);
  if (!process->output_ || ftruncate(page.get(), kPageBytes) != 0 ||
      fcntl(page.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return failure();
  }
  void* mapped = mmap(nullptr, kPageBytes, PROT_READ, MAP_SHARED, page.get(), 0);
  if (mapped == MAP_FAILED) return failure();
  process->breadcrumb_.reset(static_cast<worker::Breadcrumb*>(mapped),
                             [](void* address) { munmap(address, kPageBytes); });

  const UniqueFd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!nothing) return failure();
  const std::string flag = std::string(worker::kSandboxArgument).append(worker::nameOf(sandbox));
  process->child_ = Process::start({.arguments = {files.worker, flag},
                                    .environment = std::vector<std::string>(),
                                    .folder = "/",
                                    .descriptors = {{STDIN_FILENO, nothing.get()},
                                                    {STDOUT_FILENO, process->output_.get()},
                                                    {STDERR_FILENO, process->output_.get()},
                                                    {worker::kSocketFd, their_socket.get()},
                                                    {worker::kBreadcrumbFd, page.get()}},
                                    .close_others = true,
                                    .group = ProcessSpec::Group::kOwn,
                                    .reset_ignored_signals = true});
  if (!process->child_) return failure();
  process->sizes_ = openSizes(process->child_.id());
  worker::Setup setup = files.setup;
  setup.set_scratch_folder(process->scratch_.path());
  // A failure here shows in greet.
  worker::writeFrame(pair[0], setup.SerializeAsString());
  return process;
}

void WorkerProcess::removeAbandonedFolders() { TemporaryFolder::removeAbandoned(kScratchPrefix); }

absl::Status WorkerProcess::greet(const worker::KeepWaiting& keep_waiting) {
  if (hello_.has_description()) return absl::OkStatus();
  bool patient = true;
  const auto frame = worker::readFrame(socket_.get(), [&] { return patient = keep_waiting(); });
  if (!patient) return absl::UnavailableError("passmill-worker did not start: it does not answer");
  if (!frame || !hello_.ParseFromString(*frame)) {
    return absl::UnavailableError("passmill-worker did not start: " + reap().cause);
  }
  if (hello_.description().version() != PASSMILL_VERSION) {
    return absl::UnavailableError("passmill-worker is version " + hello_.description().version() +
                                  " and passmilld " PASSMILL_VERSION "; restart the daemon");
  }
  return absl::OkStatus();
}

std::optional<worker::JobResult> WorkerProcess::run(const Task& task,
                                                    const worker::KeepWaiting& keep_waiting,
                                                    const worker::MakeRoom& make_room) {
  if (!worker::writeFrame(socket_.get(), task.job.SerializeAsString(),
                          task.libraries ? std::string_view(*task.libraries) : "", keep_waiting) ||
      !worker::writeFrame(socket_.get(), *task.input, keep_waiting)) {
    return std::nullopt;
  }
  const std::optional<std::string> frame =
      worker::readFrame(socket_.get(), keep_waiting, make_room);
  worker::JobResult result;
  if (!frame || !result.ParseFromString(*frame)) return std::nullopt;
  return result;
}

bool WorkerProcess::alive() const {
  // Something may be cleaning old files out of /tmp.
  if (!scratch_.path().empty() && access(scratch_.path().c_str(), F_OK) != 0) return false;
  // An idle worker says nothing, so anything to read is the end of the stream.
  pollfd events{.fd = socket_.get(), .events = POLLIN, .revents = 0};
  return poll(&events, 1, 0) <= 0;
}

uint64_t WorkerProcess::residentBytes() const {
  const pid_t child = breadcrumb_->child_pid;
  return residentBytesIn(sizes_) + (child > 0 ? residentBytesOf(child) : 0);
}

WorkerProcess::Death WorkerProcess::reap() {
  // A process that is on its way out keeps its own status.
  const bool was_alive = alive();
  child_.kill(SIGKILL);
  const ProcessStatus status = child_.wait();

  Death death;
  if (was_alive) {
    death.cause = "it stopped making sense";
  } else if (const int signal = status.signal; signal != 0) {
    death.killed = signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
    death.cause = describeSignal(signal);
  } else {
    death.killed = status.code == worker::kExitKilledFromOutside;
    death.cause = death.killed ? breadcrumb_->pass.get() + " was killed"
                               : absl::StrCat("exit status ", status.code);
  }

  constexpr off_t kTailBytes = 1000;
  std::string tail(kTailBytes, '\0');
  const off_t start = std::max<off_t>(lseek(output_.get(), 0, SEEK_END) - kTailBytes, 0);
  tail.resize(static_cast<size_t>(
      std::max<ssize_t>(pread(output_.get(), tail.data(), tail.size(), start), 0)));
  absl::StripAsciiWhitespace(&tail);
  if (!tail.empty()) absl::StrAppend(&death.cause, "; it said: ", tail);
  return death;
}

}  // namespace passmill::server
