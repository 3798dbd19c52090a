#include "storage/connection_pool.h"

#include "storage/requester.h"

namespace passmill::storage {

ConnectionPool::ConnectionPool(Connect connect, unsigned max_threads)
    : connect_(std::move(connect)), max_threads_(max_threads) {
  const std::scoped_lock lock(mutex_);
  threads_.emplace_back([this] { serve(); });
}

ConnectionPool::~ConnectionPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::jthread& thread : threads_) thread.join();
}

void ConnectionPool::submit(Call call) {
  const std::scoped_lock lock(mutex_);
  lanes_[Requester::current()].waiting.push_back({std::make_shared<Call>(std::move(call))});
  wakeForNext();
}

ConnectionPool::Lanes::iterator ConnectionPool::nextLane() {
  auto next = lanes_.end();
  if (running_ == max_threads_) return next;
  const auto rank = [](const Lane& lane) { return std::pair(lane.running, lane.last_turn); };
  for (auto each = lanes_.begin(); each != lanes_.end(); ++each) {
    const Lane& lane = each->second;
    const bool may_start =
        lane.running == 0 || isWithinShare(lane.running + 1, max_threads_ - running_ - 1);
    if (lane.waiting.empty() || !may_start) continue;
    if (next == lanes_.end() || rank(lane) < rank(next->second)) next = each;
  }
  return next;
}

void ConnectionPool::wakeForNext() {
  if (nextLane() == lanes_.end()) return;
  changed_.notify_one();
  try {
    if (running_ == threads_.size() && !stopping_) threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // At the system's limit of threads, the part waits for one of those that there are.
  }
}

std::unique_ptr<ConnectionPool::Line> ConnectionPool::takeLine() {
  if (idle_.empty()) {
    Line& line = *idle_.emplace_back(std::make_unique<Line>());
    line.connection = connect_([&line] { return line.call->keep_going(); });
  }
  std::unique_ptr<Line> line = std::move(idle_.back());
  idle_.pop_back();
  return line;
}

void ConnectionPool::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || nextLane() != lanes_.end(); });
    const auto chosen = nextLane();
    if (chosen == lanes_.end()) return;
    Lane& lane = chosen->second;
    std::unique_ptr<Line> line = takeLine();
    line->call = std::move(lane.waiting.front().call);
    const size_t part = lane.waiting.front().next_part;
    lane.waiting.pop_front();
    if (part + 1 < line->call->parts) lane.waiting.push_back({line->call, part + 1});
    lane.last_turn = ++turns_;
    ++lane.running;
    ++running_;
    wakeForNext();

    lock.unlock();
    line->call->work(*line->connection, part);
    line->call.reset();
    lock.lock();

    idle_.push_back(std::move(line));
    --running_;
    if (--lane.running == 0 && lane.waiting.empty()) lanes_.erase(chosen);
  }
}

}  // namespace passmill::storage
