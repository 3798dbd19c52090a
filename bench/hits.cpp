// Sends one request over and over, and prints the replies a second.
//
//   bench-hits ADDRESS MODULE TARGET CLIENTS SECONDS
#include <absl/synchronization/mutex.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>
#include <vector>

#include "passmill/client.h"
#include "support/files.h"

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 5) {
    std::cerr << "usage: bench-hits ADDRESS MODULE TARGET CLIENTS SECONDS\n";
    return 2;
  }
  // Debian builds Abseil with this on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  passmill::v1::CompileRequest request;
  request.set_module(passmill::readFile(arguments[1]).value_or(""));
  request.add_targets(arguments[2]);

  std::atomic<uint64_t> hits = 0;
  std::atomic<bool> failed = false;
  const Clock::time_point start = Clock::now();
  const Clock::time_point end = start + std::chrono::seconds(std::stoi(arguments[4]));
  {
    std::vector<std::jthread> clients(std::stoul(arguments[3]));
    for (std::jthread& thread : clients) {
      thread = std::jthread([&] {
        passmill::Client client(arguments[0]);
        while (Clock::now() < end && !failed) {
          const auto response = client.compile(request);
          if (!response.ok() || !response->results(0).cached()) failed = true;
          ++hits;
        }
      });
    }
  }
  if (failed) {
    std::cerr << "a request failed, or was not a hit\n";
    return 1;
  }
  std::cout << static_cast<double>(hits) /
                   std::chrono::duration<double>(Clock::now() - start).count()
            << '\n';
}
