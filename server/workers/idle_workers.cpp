#include "server/workers/idle_workers.h"

#include <algorithm>
#include <utility>

namespace passmill::server {

std::unique_ptr<WorkerProcess> IdleWorkers::exchange(const std::string& served,
                                                     std::unique_ptr<WorkerProcess> process,
                                                     const std::string& wanted) {
  // Declared before the lock, since ending a process takes a while.
  std::list<Idle> surplus;
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<WorkerProcess> taken;
  if (const auto found = std::ranges::find(idle_, wanted, &Idle::space); found != idle_.end()) {
    taken = std::move(found->process);
    idle_.erase(found);
  }
  if (std::cmp_greater_equal(std::ranges::count(idle_, served, &Idle::space), most_of_a_space_)) {
    const auto oldest = std::ranges::find(idle_.rbegin(), idle_.rend(), served, &Idle::space);
    surplus.splice(surplus.end(), idle_, std::prev(oldest.base()));
  }
  idle_.push_front({served, std::move(process)});
  return taken;
}

void IdleWorkers::keepAtMost(size_t count) {
  std::list<Idle> surplus;
  const std::scoped_lock lock(mutex_);
  while (idle_.size() > count) surplus.splice(surplus.end(), idle_, std::prev(idle_.end()));
}

}  // namespace passmill::server
