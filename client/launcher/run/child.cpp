// A filter cannot be taken off a thread, so each command is started by a thread of its own. The
// calling thread serves the filter, and collects what the command prints.
#include "client/launcher/run/child.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "client/launcher/local_runs.h"
#include "client/launcher/run/tracer.h"
#include "support/files.h"
#include "support/process.h"

namespace passmill::launcher {
namespace {

// How long a command has to remove its partial output, or its stragglers to finish printing.
constexpr int kGraceMilliseconds = 1000;

struct Channel {
  UniqueFd ours;
  UniqueFd theirs;
};

Channel makePipe() {
  std::array ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

// Of the same size as the user's. It passes bytes on unchanged.
Channel makeTerminal() {
  Channel channel{.ours = UniqueFd(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)), .theirs = {}};
  if (!channel.ours || unlockpt(channel.ours.get()) != 0) return makePipe();
  channel.theirs = UniqueFd(ioctl(channel.ours.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios mode{};
  winsize size{};
  if (tcgetattr(channel.theirs.get(), &mode) != 0) return makePipe();
  cfmakeraw(&mode);
  tcsetattr(channel.theirs.get(), TCSANOW, &mode);
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) ioctl(channel.ours.get(), TIOCSWINSZ, &size);
  return channel;
}

// Returns whether it read just a few bytes.
bool drain(pollfd& source, std::string& text) {
  constexpr ssize_t kFewBytes = 256;
  if (source.revents == 0) return false;
  std::array<char, 16384> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t size = TEMP_FAILURE_RETRY(read(source.fd, piece.data(), piece.size()));
  if (size > 0) {
    text.append(piece.data(), static_cast<size_t>(size));
  } else {
    source.fd = -1;
  }
  return size > 0 && size < kFewBytes;
}

class Child {
 public:
  Child(const ChildSpec& spec, bool filtered) : spec_(spec), filtered_(filtered) {}

  // Nothing, if it was to be filtered and this system cannot.
  std::optional<absl::StatusOr<Ended>> run(const std::stop_token& stop) {
    if (!nothing_ || !output_.ours || !error_.ours || !news_) return failure(errno);
    Ended ended;
    const auto start = std::chrono::steady_clock::now();
    if (timespec now{};
        spec_.links == Links::kResolvedForHeaders && clock_gettime(CLOCK_REALTIME, &now) == 0) {
      ended.trace.resolves_headers_since.emplace(now.tv_sec, now.tv_nsec);
    }
    std::future<void> ready = ready_.get_future();
    std::thread starter([this] { startAndWait(); });
    ready.wait();
    const std::stop_callback on_stop(stop, [this] { announce(); });
    serve(ended, stop);
    starter.join();
    if (unfiltered_) return std::nullopt;
    if (!ended.trace.stopped.empty()) return runLocally(kUntraceable, ended.trace.stopped);
    if (!process_) return failure(start_error_);
    if (stop.stop_requested()) return absl::CancelledError();
    ended.status = process_.wait().code;
    ended.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return ended;
  }

 private:
  [[nodiscard]] absl::Status failure(int error) const {
    errno = error;
    return runLocally(kSystem, "cannot start " + spec_.command.front() + ": " + lastError());
  }

  void announce() const { eventfd_write(news_.get(), 1); }

  void startAndWait() {
    const ProcessSpec process{.arguments = spec_.command,
                              .environment = spec_.environment,
                              .folder = spec_.inspector != nullptr ? "" : spec_.work_folder,
                              .descriptors = {{STDIN_FILENO, nothing_.get()},
                                              {STDOUT_FILENO, output_.theirs.get()},
                                              {STDERR_FILENO, error_.theirs.get()}},
                              .group = ProcessSpec::Group::kOwn,
                              .stop_signal = SIGTERM,
                              .stop_with_thread = true};
    if (filtered_) calls_ = filterThisThread(spec_.links);
    ready_.set_value();
    // Before Linux 5.5 a filter can hold a call, but not let it go on.
    unfiltered_ = filtered_ && (!calls_ || access("/", F_OK) != 0);
    if (!unfiltered_) process_ = Process::start(process);
    start_error_ = errno;
    output_.theirs = UniqueFd();
    error_.theirs = UniqueFd();
    started_ = true;
    announce();
    siginfo_t status{};
    if (process_) TEMP_FAILURE_RETRY(waitid(P_PID, process_.id(), &status, WEXITED | WNOWAIT));
    exited_ = true;
    announce();
  }

  void serve(Ended& ended, const std::stop_token& stop) {
    std::optional<Tracer> tracer;
    if (calls_) tracer.emplace(*spec_.inspector, spec_.work_folder, ended.trace);
    std::array<pollfd, 4> sources = {{{calls_.get(), POLLIN, 0},
                                      {news_.get(), POLLIN, 0},
                                      {output_.ours.get(), POLLIN, 0},
                                      {error_.ours.get(), POLLIN, 0}}};
    auto& [calls, news, output, error] = sources;
    bool stopping = false;
    while (!exited_ || output.fd >= 0 || error.fd >= 0) {
      if (!stopping && started_ && (stop.stop_requested() || !ended.trace.stopped.empty())) {
        stopping = true;
        process_.kill(SIGTERM);
      }
      const int count =
          poll(sources.data(), sources.size(), stopping || exited_ ? kGraceMilliseconds : -1);
      if (count == 0) {
        process_.kill(SIGKILL);
        if (!exited_) continue;
        if (!stopping) ended.trace.stopped = "the compiler leaves a process running";
        return;
      }
      if (count < 0) continue;
      if ((calls.revents & POLLIN) != 0 && tracer) {
        tracer->serve(calls.fd);
      } else if (calls.revents != 0) {
        calls.fd = -1;
      }
      if (eventfd_t ignored = 0; news.revents != 0) eventfd_read(news.fd, &ignored);
      drain(output, ended.messages.standard_output);
      // Clang writes its messages a few bytes at a time. Waking for each costs more than its
      // driver.
      if (drain(error, ended.messages.standard_error) && !exited_) {
        poll(sources.data(), /*nfds=*/2, /*timeout=*/1);
      }
    }
  }

  const ChildSpec& spec_;
  const bool filtered_;
  const UniqueFd nothing_{open("/dev/null", O_RDONLY | O_CLOEXEC)};
  Channel output_ = makePipe();
  Channel error_ =
      spec_.inspector != nullptr && isatty(STDERR_FILENO) != 0 ? makeTerminal() : makePipe();
  // Wakes the calling thread.
  const UniqueFd news_{eventfd(0, EFD_CLOEXEC)};

  // The starter sets `calls_` before `ready_`, and the next three before `started_`.
  UniqueFd calls_;
  std::promise<void> ready_;
  bool unfiltered_ = false;
  Process process_;
  int start_error_ = 0;
  std::atomic<bool> started_ = false;
  std::atomic<bool> exited_ = false;
};

}  // namespace

absl::StatusOr<Ended> runChild(const ChildSpec& spec, const std::stop_token& stop) {
  if (auto ended = Child(spec, spec.inspector != nullptr).run(stop)) return *std::move(ended);
  absl::StatusOr<Ended> ended =
      Child(spec, /*filtered=*/false).run(stop).value_or(absl::InternalError(""));
  if (ended.ok()) ended->trace.doubt = "this system cannot trace which files a compiler reads";
  return ended;
}

}  // namespace passmill::launcher
