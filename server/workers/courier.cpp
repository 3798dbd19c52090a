#include "server/workers/courier.h"

#include <utility>

namespace passmill::server {

void Courier::send(std::function<void()> errand) {
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const std::stop_token& stop) { runErrands(stop); });
  }
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !next_; });
  next_ = std::move(errand);
  lock.unlock();
  changed_.notify_all();
}

void Courier::runErrands(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return next_ != nullptr; })) return;
    const std::function<void()> errand = std::exchange(next_, nullptr);
    lock.unlock();
    changed_.notify_all();
    errand();
  }
}

}  // namespace passmill::server
