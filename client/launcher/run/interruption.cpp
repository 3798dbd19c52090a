#include "client/launcher/run/interruption.h"

#include <atomic>
#include <csignal>
#include <thread>

namespace passmill::launcher {
namespace {

// For a command that is stuck, such as on a file system that does not answer.
constexpr auto kTimeToTidy = std::chrono::seconds(2);

std::atomic<int> received = 0;
std::atomic<bool> tidied = false;

void endBy(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
}

}  // namespace

Interruption::Interruption() {
  sigset_t endings;
  sigemptyset(&endings);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&endings, signal);
  }
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::thread([endings, stop = stop_]() mutable {
    int signal = 0;
    sigwait(&endings, &signal);
    received = signal;
    stop.request_stop();
    if (!tidied) std::this_thread::sleep_for(kTimeToTidy);
    endBy(signal);
  }).detach();
}

Interruption::~Interruption() {
  tidied = true;
  if (received != 0) endBy(received);
}

}  // namespace passmill::launcher
