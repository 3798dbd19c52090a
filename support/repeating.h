#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace passmill {

// A thread that waits and then acts, again and again, until it is destroyed.
template <class Action>
std::jthread repeatEvery(std::chrono::milliseconds interval, Action action) {
  return std::jthread([interval, action = std::move(action)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) action();
  });
}

}  // namespace passmill
