#include "server/workers/courier.h"

#include <utility>

namespace passmill::server {

void Courier::send(std::function<void()> errand) {
  std::unique_lock lock(mutex_);
  taken_.wait(lock, [&] { return !next_; });
  try {
    if (busy_ == threads_.size() && busy_ < max_threads_) {
      threads_.emplace_back([this](const std::stop_token& stop) { runErrands(stop); });
    }
  } catch (const std::system_error&) {
    // At the system's limit of threads, the errand waits for one of those that there are.
    if (threads_.empty()) throw;
  }
  next_ = std::move(errand);
  lock.unlock();
  sent_.notify_one();
}

void Courier::runErrands(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (sent_.wait(lock, stop, [&] { return next_ != nullptr; })) {
    std::function<void()> errand = std::exchange(next_, nullptr);
    ++busy_;
    lock.unlock();
    taken_.notify_one();
    std::exchange(errand, nullptr)();
    lock.lock();
    --busy_;
  }
}

}  // namespace passmill::server
