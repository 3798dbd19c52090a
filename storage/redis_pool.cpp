#include "storage/redis_pool.h"

namespace passmill::server {

RedisPool::RedisPool(const RedisAddress& address, std::chrono::microseconds timeout,
                     unsigned threads) {
  while (threads_.size() < threads) {
    threads_.emplace_back([this, &address, timeout](const std::stop_token& stop) {
      Redis redis(address, timeout);
      std::unique_lock lock(mutex_);
      // What is waiting is done even after a stop.
      while (submitted_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
        std::packaged_task<Reply(Redis&)> task = std::move(waiting_.front());
        waiting_.pop_front();
        lock.unlock();
        task(redis);
        task = {};
        lock.lock();
      }
    });
  }
}

std::future<RedisPool::Reply> RedisPool::submit(Work work,
                                                std::chrono::steady_clock::time_point deadline) {
  const std::scoped_lock lock(mutex_);
  waiting_.emplace_back([work = std::move(work), deadline](Redis& redis) -> Reply {
    if (std::chrono::steady_clock::now() > deadline) return absl::UnavailableError("too slow");
    return work(redis);
  });
  submitted_.notify_one();
  return waiting_.back().get_future();
}

}  // namespace passmill::server
