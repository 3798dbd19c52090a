#include "server/job_queue.h"

#include <algorithm>
#include <utility>

namespace passmill::server {
namespace {

// Bitcode is denser than text.
uint64_t likelyMemory(const Task& task) {
  constexpr uint64_t kWorkerBytes = uint64_t{96} << 20;
  const uint64_t factor = task.input->starts_with("BC") ? 100 : 20;
  return kWorkerBytes + (factor * task.input->size());
}

}  // namespace

JobQueue::JobQueue(unsigned max_length, uint64_t memory_budget, Metrics& metrics)
    : max_length_(max_length), memory_budget_(memory_budget), metrics_(metrics) {}

void JobQueue::countWaiting(const Entry& entry, int change) {
  if (!entry.task.isContinuation()) admitted_ += change;
  if (change > 0) {
    metrics_.queue_depth.Increment();
  } else {
    metrics_.queue_depth.Decrement();
  }
}

void JobQueue::enqueue(const std::shared_ptr<Entry>& entry, bool first) {
  auto [found, added] = lanes_by_id_.try_emplace(entry->task.lane);
  if (added)
    found->second = lanes_.insert(lanes_.end(), Lane{.id = entry->task.lane, .entries = {}});
  auto& entries = found->second->entries;
  entries.insert(first ? entries.begin() : entries.end(), entry);
  if (first) lanes_.splice(lanes_.begin(), lanes_, found->second);
  countWaiting(*entry, +1);
}

absl::StatusOr<std::shared_ptr<JobQueue::Entry>> JobQueue::push(Task task, Done done) {
  auto entry = std::make_shared<Entry>(std::move(task), std::move(done));
  // A guess must not keep a job from running beside small ones.
  entry->reserved_bytes_ = std::min(likelyMemory(entry->task), memory_budget_ / 2);
  const std::scoped_lock lock(mutex_);
  if (!entry->task.isContinuation() && std::cmp_greater_equal(admitted_, max_length_)) {
    return absl::ResourceExhaustedError("the daemon is overloaded: its queue is at the limit of " +
                                        std::to_string(max_length_) + " jobs (--max-queue-length)");
  }
  enqueue(entry, /*first=*/false);
  changed_.notify_one();
  return entry;
}

void JobQueue::cancel(const std::shared_ptr<Entry>& entry) {
  const std::scoped_lock lock(mutex_);
  entry->cancelled = true;
  const auto found = lanes_by_id_.find(entry->task.lane);
  if (found == lanes_by_id_.end()) return;
  auto& entries = found->second->entries;
  const auto place = std::ranges::find(entries, entry);
  if (place == entries.end()) return;
  entries.erase(place);
  countWaiting(*entry, -1);
  if (entries.empty()) {
    lanes_.erase(found->second);
    lanes_by_id_.erase(found);
  }
  changed_.notify_one();
}

std::string JobQueue::activity(const Entry& entry) {
  const std::scoped_lock lock(mutex_);
  return entry.breadcrumb_ ? entry.breadcrumb_->describe() : "";
}

// No job overtakes one that waits for memory, or a large one could wait for ever.
bool JobQueue::frontCanRun() const {
  if (lanes_.empty()) return false;
  uint64_t reserved = lanes_.front().entries.front()->reserved_bytes_;
  for (const auto& entry : running_) reserved += entry->reserved_bytes_;
  return running_.empty() || reserved <= memory_budget_;
}

std::shared_ptr<JobQueue::Entry> JobQueue::pop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return frontCanRun(); })) return nullptr;
  Lane& lane = lanes_.front();
  running_.splice(running_.end(), lane.entries, lane.entries.begin());
  if (lane.entries.empty()) {
    lanes_by_id_.erase(lane.id);
    lanes_.pop_front();
  } else {
    lanes_.splice(lanes_.end(), lanes_, lanes_.begin());
  }
  const std::shared_ptr<Entry>& entry = running_.back();
  countWaiting(*entry, -1);
  metrics_.queue_wait.Observe(std::chrono::duration<double>(Clock::now() - entry->queued_).count());
  metrics_.workers_busy.Increment();
  if (frontCanRun()) changed_.notify_one();
  return entry;
}

void JobQueue::attach(Entry& entry, std::shared_ptr<const worker::Breadcrumb> breadcrumb) {
  const std::scoped_lock lock(mutex_);
  entry.breadcrumb_ = std::move(breadcrumb);
}

bool JobQueue::admitMemory(Entry& entry, uint64_t resident_bytes) {
  const std::scoped_lock lock(mutex_);
  entry.resident_bytes_ = resident_bytes;
  entry.reserved_bytes_ = std::max(entry.reserved_bytes_, resident_bytes);
  uint64_t total = 0;
  for (const auto& running : running_) total += running->resident_bytes_;
  return total <= memory_budget_ || running_.size() == 1 || running_.back().get() != &entry;
}

void JobQueue::release(const std::shared_ptr<Entry>& entry, bool requeue) {
  const std::scoped_lock lock(mutex_);
  running_.remove(entry);
  metrics_.workers_busy.Decrement();
  entry->breadcrumb_.reset();
  if (requeue && !entry->cancelled) {
    entry->reserved_bytes_ = std::max(entry->reserved_bytes_, 2 * entry->resident_bytes_);
    entry->resident_bytes_ = 0;
    entry->queued_ = Clock::now();
    enqueue(entry, /*first=*/true);
  }
  if (frontCanRun()) changed_.notify_one();
}

}  // namespace passmill::server
