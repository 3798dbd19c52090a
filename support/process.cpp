// A child is made with vfork. posix_spawn cannot ask for a signal at the parent's death, and fork
// copies the page tables, which are large in a worker and may be in a user of the client library.
//
// Until it has loaded its program, the child runs in our memory, beside our other threads. So all
// that allocates is done beforehand, the child makes system calls only, and signals stay blocked
// until none of our handlers is left to run in it.
#include "support/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>
#include <utility>

#include "support/files.h"

namespace passmill {
namespace {

std::vector<char*> pointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Turns the process that calls `exec` into the one that a ProcessSpec describes.
class Loader {
 public:
  explicit Loader(const ProcessSpec& spec)
      : spec_(spec),
        arguments_(pointersTo(spec.arguments)),
        environment_(spec.environment ? pointersTo(*spec.environment) : std::vector<char*>()),
        descriptors_(spec.descriptors.begin(), spec.descriptors.end()) {}

  // Returns only on failure.
  void exec(pid_t parent) {
    if (!joinGroup() || !followParent(parent)) return;
    if (!spec_.folder.empty() && chdir(spec_.folder.c_str()) != 0) return;
    if ((spec_.before_exec && !spec_.before_exec()) || !placeDescriptors()) return;
    resetSignals();
    const auto load = spec_.search_path ? execvpe : execve;
    load(arguments_.front(), arguments_.data(), spec_.environment ? environment_.data() : environ);
  }

 private:
  [[nodiscard]] bool joinGroup() const {
    if (spec_.group == ProcessSpec::Group::kOwn) return setpgid(0, 0) == 0;
    return spec_.group != ProcessSpec::Group::kOwnSession || setsid() >= 0;
  }

  // A parent that died before the request sends no signal.
  [[nodiscard]] bool followParent(pid_t parent) const {
    return !spec_.stop_with_thread ||
           (prctl(PR_SET_PDEATHSIG, spec_.stop_signal) == 0 && getppid() == parent);
  }

  bool placeDescriptors() {
    const int first_other = descriptors_.empty() ? 0 : descriptors_.back().first + 1;
    // One that stands where another is to go moves out of the way first.
    for (auto& [theirs, ours] : descriptors_) {
      if (!spec_.descriptors.contains(ours)) continue;
      ours = fcntl(ours, F_DUPFD_CLOEXEC, first_other);
      if (ours < 0) return false;
    }
    for (const auto& [theirs, ours] : descriptors_) {
      if (dup2(ours, theirs) < 0) return false;
    }
    if (spec_.close_others) closefrom(first_other);
    return true;
  }

  void resetSignals() const {
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_DFL) continue;
      const bool stays_ignored = action.sa_handler == SIG_IGN && !spec_.reset_ignored_signals &&
                                 signal != SIGPIPE && signal != SIGXFSZ;
      if (!stays_ignored) std::signal(signal, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
  }

  const ProcessSpec& spec_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  std::vector<std::pair<int, int>> descriptors_;
};

}  // namespace

Process Process::start(const ProcessSpec& spec) {
  Loader loader(spec);
  const pid_t parent = getpid();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);

  volatile int error = 0;
  const pid_t id = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (id == 0) {
    loader.exec(parent);
    error = errno;
    _exit(127);
  }
  if (id < 0) error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  if (error == 0) return Process(id, spec);
  if (id > 0) Process(id, spec).wait();
  errno = error;
  return {};
}

Process::Process(pid_t id, const ProcessSpec& spec)
    : id_(id),
      leads_group_(spec.group != ProcessSpec::Group::kInherited),
      stop_signal_(spec.stop_signal),
      status_(std::nullopt) {}

Process::Process(Process&& other) noexcept { *this = std::move(other); }

Process& Process::operator=(Process&& other) noexcept {
  std::swap(id_, other.id_);
  std::swap(leads_group_, other.leads_group_);
  std::swap(stop_signal_, other.stop_signal_);
  std::swap(status_, other.status_);
  return *this;
}

Process::~Process() {
  kill(stop_signal_);
  wait();
}

void Process::kill(int signal) const {
  // By then its id may be another's.
  if (!status_) ::kill(leads_group_ ? -id_ : id_, signal);
}

ProcessStatus Process::wait() {
  collect(0);
  return status_.value_or(ProcessStatus{});
}

std::optional<ProcessStatus> Process::poll() {
  collect(WNOHANG);
  return status_;
}

void Process::collect(int wait_flags) {
  if (status_) return;
  int status = 0;
  const auto found = TEMP_FAILURE_RETRY(waitpid(id_, &status, wait_flags));
  if (found < 0) {
    status_ = ProcessStatus{};
  } else if (found > 0) {
    status_ = WIFSIGNALED(status) ? ProcessStatus{.signal = WTERMSIG(status)}
                                  : ProcessStatus{.code = WEXITSTATUS(status)};
  }
}

// The line is "ID (NAME) STATE PARENT ...".
pid_t parentOf(pid_t process) {
  const std::string line = readFile("/proc/" + std::to_string(process) + "/stat").value_or("");
  char state = 0;
  pid_t parent = 0;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
  return parent;
}

void replaceProcess(const ProcessSpec& spec) { Loader(spec).exec(getppid()); }

}  // namespace passmill
