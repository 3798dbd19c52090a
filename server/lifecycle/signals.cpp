#include "server/lifecycle/signals.h"

#include <absl/time/time.h>
#include <unistd.h>

namespace passmill::server {
namespace {

// A wrapper such as `timeout` sends one signal to its child, and again to their process group.
constexpr auto kSameSignal = std::chrono::milliseconds(100);

sigset_t ours() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

}  // namespace

void Signals::block() {
  const sigset_t signals = ours();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void Signals::wait(std::chrono::milliseconds time) {
  const sigset_t signals = ours();
  const timespec limit = absl::ToTimespec(absl::FromChrono(time));
  siginfo_t signal{};
  if (sigtimedwait(&signals, &signal, &limit) < 0) return;
  if (signal.si_signo == SIGHUP) {
    reloader_.reloadNow();
    return;
  }
  stopping_ = true;
  // That is `passmill stop`, which promises to let the work finish however often it is run.
  if (signal.si_pid == getpid()) return;
  if (!first_) first_ = Clock::now();
  hurried_ |= Clock::now() - *first_ > kSameSignal;
}

}  // namespace passmill::server
