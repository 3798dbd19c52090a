#include "server/schedule/job_queue.h"

#include <algorithm>
#include <utility>

namespace passmill::server {
namespace {

uint64_t likelyMemory(const Task& task) {
  constexpr uint64_t kWorkerBytes = uint64_t{96} << 20;
  const uint64_t bytes = task.input->size() + (task.libraries ? task.libraries->size() : 0);
  return kWorkerBytes + (task.memory_per_input_byte * bytes);
}

}  // namespace

JobQueue::JobQueue(unsigned max_length, uint64_t memory_budget, Metrics& metrics)
    : max_length_(max_length), memory_budget_(memory_budget), metrics_(metrics) {}

absl::StatusOr<std::shared_ptr<JobQueue::Entry>> JobQueue::push(Task task, Done done) {
  auto entry = std::make_shared<Entry>(std::move(task), std::move(done));
  // A guess must not keep a job from running beside small ones.
  entry->reserved_bytes_ = std::min(likelyMemory(entry->task), memory_budget_ / 2);
  const std::scoped_lock lock(mutex_);
  if (!entry->task.isStep() && !order_.admitted().allows(entry->task.tenant.name, 1, max_length_)) {
    return absl::ResourceExhaustedError("the daemon is overloaded: its queue is at the limit of " +
                                        std::to_string(max_length_) + " jobs (--max-queue-length)");
  }
  order_.add(entry, /*first=*/false);
  metrics_.queue_depth.Increment();
  changed_.notify_one();
  return entry;
}

void JobQueue::cancel(const std::shared_ptr<Entry>& entry) {
  const std::scoped_lock lock(mutex_);
  entry->cancelled = true;
  if (!order_.remove(entry)) return;
  metrics_.queue_depth.Decrement();
  changed_.notify_one();
}

void JobQueue::promote(const std::shared_ptr<Entry>& entry) {
  const std::scoped_lock lock(mutex_);
  order_.promote(entry);
  changed_.notify_one();
}

std::string JobQueue::activity(const Entry& entry) {
  const std::scoped_lock lock(mutex_);
  return entry.breadcrumb_ ? entry.breadcrumb_->describe() : "";
}

// No job overtakes one that waits for memory, or a large one could wait for ever.
bool JobQueue::frontCanRun() const {
  const RoundRobin::Job* next = order_.next();
  if (next == nullptr) return false;
  uint64_t reserved = static_cast<const Entry*>(next)->reserved_bytes_;
  for (const auto& entry : running_) reserved += entry->reserved_bytes_;
  return running_.empty() || reserved <= memory_budget_;
}

std::shared_ptr<JobQueue::Entry> JobQueue::pop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return frontCanRun(); })) return nullptr;
  const std::shared_ptr<Entry>& entry =
      running_.emplace_back(std::static_pointer_cast<Entry>(order_.start()));
  metrics_.queue_depth.Decrement();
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

uint64_t JobQueue::freeMemory() {
  const std::scoped_lock lock(mutex_);
  uint64_t free = memory_budget_;
  for (const auto& running : running_) free -= std::min(free, running->reserved_bytes_);
  return free;
}

void JobQueue::release(const std::shared_ptr<Entry>& entry, bool requeue) {
  const std::scoped_lock lock(mutex_);
  running_.remove(entry);
  order_.finish(*entry);
  metrics_.workers_busy.Decrement();
  entry->breadcrumb_.reset();
  if (requeue && !entry->cancelled) {
    entry->reserved_bytes_ = std::max(entry->reserved_bytes_, 2 * entry->resident_bytes_);
    entry->resident_bytes_ = 0;
    entry->queued_ = Clock::now();
    order_.add(entry, /*first=*/true);
    metrics_.queue_depth.Increment();
  }
  if (frontCanRun()) changed_.notify_one();
}

}  // namespace passmill::server
