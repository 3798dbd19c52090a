#include "server/workers/idle_workers.h"

#include <algorithm>

namespace passmill::server {

std::unique_ptr<WorkerProcess> IdleWorkers::exchange(const std::string& served,
                                                     std::unique_ptr<WorkerProcess> process,
                                                     const std::string& wanted) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<WorkerProcess> taken;
  if (const auto found = std::ranges::find(idle_, wanted, &Idle::space); found != idle_.end()) {
    taken = std::move(found->process);
    idle_.erase(found);
  }
  idle_.push_front({served, std::move(process)});
  return taken;
}

void IdleWorkers::keepAtMost(size_t count) {
  // Declared before the lock, since ending a process takes a while.
  std::list<Idle> surplus;
  const std::scoped_lock lock(mutex_);
  while (idle_.size() > count) surplus.splice(surplus.end(), idle_, std::prev(idle_.end()));
}

}  // namespace passmill::server
