#include "storage/connection_pool.h"

namespace passmill::storage {

ConnectionPool::ConnectionPool(Connect connect, unsigned max_threads)
    : connect_(std::move(connect)), max_threads_(max_threads) {
  addThread();
}

void ConnectionPool::addThread() {
  threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
}

std::future<absl::Status> ConnectionPool::submit(Work work,
                                                 std::chrono::steady_clock::time_point begin_by,
                                                 KeepGoing keep_going) {
  std::packaged_task task([work = std::move(work), begin_by](Connection& connection) {
    return std::chrono::steady_clock::now() > begin_by ? absl::CancelledError() : work(connection);
  });
  std::future<absl::Status> done = task.get_future();
  {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back({.task = std::move(task), .keep_going = std::move(keep_going)});
    try {
      if (++unfinished_ > threads_.size() && threads_.size() < max_threads_) addThread();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // At the system's limit of threads, the call waits for one of those that there are.
    }
  }
  submitted_.notify_one();
  return done;
}

void ConnectionPool::serve(const std::stop_token& stop) {
  Call call;
  const std::unique_ptr<Connection> connection = connect_([&] { return call.keep_going(); });
  std::unique_lock lock(mutex_);
  while (submitted_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    call = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    call.task(*connection);
    call = {};
    lock.lock();
    --unfinished_;
  }
}

}  // namespace passmill::storage
