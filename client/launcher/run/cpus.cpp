#include "client/launcher/run/cpus.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>
#include <fstream>
#include <vector>

#include "support/environment.h"
#include "support/files.h"
#include "support/machine_size.h"

namespace passmill::launcher {
namespace {

// A build tool that is about to start its next command leaves a CPU idle for a moment.
constexpr auto kIdleFor = std::chrono::milliseconds(25);
constexpr auto kLookWhileIdleEvery = std::chrono::milliseconds(10);
// In a busy build a step waits for as long as another runs, and each look costs a little.
constexpr auto kLookWhileBusyEvery = std::chrono::milliseconds(50);

// "fifo:PATH", or the two descriptors of a pipe. Opening it anew leaves make's own blocking.
UniqueFd openJobserver(const std::string& address) {
  const std::string path = address.starts_with("fifo:")
                               ? address.substr(address.find(':') + 1)
                               : "/proc/self/fd/" + address.substr(0, address.find(','));
  // For a rule without '+' make closes the descriptors, whose numbers may be our own by now.
  struct stat status{};
  int descriptor = -1;
  std::from_chars(address.data(), address.data() + address.size(), descriptor);
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode) ||
      (!address.starts_with("fifo:") && fcntl(descriptor, F_GETFD) != 0)) {
    return {};
  }
  return UniqueFd(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

// Without the calling thread.
int runningThreads() {
  std::ifstream load("/proc/loadavg");
  double average = 0;
  int running = 0;
  return load >> average >> average >> average >> running ? running - 1 : INT32_MAX;
}

}  // namespace

Cpus::Cpus() {
  const std::vector<std::string> flags = absl::StrSplit(environmentVariable("MAKEFLAGS"), ' ');
  for (const std::string& flag : flags) {
    if (flag.starts_with("--jobserver-auth=") || flag.starts_with("--jobserver-fds=")) {
      make_decides_ = true;
      jobserver_ = openJobserver(flag.substr(flag.find('=') + 1));
    }
    make_decides_ |= flag == "-j1";
  }
}

bool Cpus::findAnother() {
  if (make_decides_) {
    char token = 0;
    if (!jobserver_ || read(jobserver_.get(), &token, 1) != 1) return false;
    tokens_ += token;
    return true;
  }
  static const auto allowed = static_cast<int>(machineSize().cpus);
  const auto now = std::chrono::steady_clock::now();
  if (std::max(in_use_, runningThreads()) >= allowed) {
    idle_since_.reset();
    return false;
  }
  if (!idle_since_) idle_since_ = now;
  return now - *idle_since_ >= kIdleFor;
}

Cpus::Claim::Claim(Cpus& cpus, uint64_t number) : cpus_(cpus), number_(number) {
  const std::scoped_lock lock(cpus_.mutex_);
  cpus_.line_.insert(number_);
}

bool Cpus::Claim::take(const std::stop_token& stop) {
  std::unique_lock lock(cpus_.mutex_);
  if (taken_) return true;
  const auto start = std::chrono::steady_clock::now();
  cpus_.line_.insert(number_);
  const auto isFirst = [&] { return *cpus_.line_.begin() == number_; };
  bool looked = false;
  while (cpus_.changed_.wait(lock, stop, isFirst) && !stop.stop_requested()) {
    if (cpus_.in_use_ == 0 || cpus_.findAnother()) {
      ++cpus_.in_use_;
      cpus_.line_.erase(number_);
      if (cpus_.line_.empty()) cpus_.idle_since_.reset();
      cpus_.changed_.notify_all();
      waited_ += std::chrono::steady_clock::now() - start;
      return taken_ = true;
    }
    const auto pause = cpus_.idle_since_ || !std::exchange(looked, true) ? kLookWhileIdleEvery
                                                                         : kLookWhileBusyEvery;
    cpus_.changed_.wait_for(lock, stop, pause, [&] { return cpus_.in_use_ == 0; });
  }
  return false;
}

void Cpus::Claim::release() {
  const std::scoped_lock lock(cpus_.mutex_);
  cpus_.line_.erase(number_);
  if (std::exchange(taken_, false)) {
    --cpus_.in_use_;
    if (!cpus_.tokens_.empty()) {
      writeAll(cpus_.jobserver_.get(), {&cpus_.tokens_.back(), 1});
      cpus_.tokens_.pop_back();
    }
  }
  cpus_.changed_.notify_all();
}

}  // namespace passmill::launcher
