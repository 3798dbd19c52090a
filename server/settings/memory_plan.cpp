#include "server/settings/memory_plan.h"

#include <algorithm>

namespace passmill::server {
namespace {

constexpr uint64_t kDaemonAtRestBytes = uint64_t{64} << 20;
constexpr uint64_t kLeastForOneJob = uint64_t{256} << 20;
constexpr uint64_t kLeastForRequests = uint64_t{128} << 20;
constexpr uint64_t kLeastForTransport = kFloodReserveBytes + (uint64_t{64} << 20);
constexpr uint64_t kLeastForBacklog = uint64_t{16} << 20;
constexpr uint64_t kMostForBacklog = uint64_t{256} << 20;

uint64_t requestMemory(const Settings& settings) {
  return settings.request_memory > 0 ? settings.request_memory
                                     : std::max(settings.memory_budget / 3, kLeastForRequests);
}

// The largest that fits, in whole MiB.
uint64_t budgetWithin(uint64_t memory, Settings settings) {
  uint64_t budget = kLeastForOneJob;
  for (uint64_t step = uint64_t{1} << 50; step >= uint64_t{1} << 20; step /= 2) {
    settings.memory_budget = budget + step;
    if (worstCaseMemory(settings) <= memory) budget += step;
  }
  return budget;
}

}  // namespace

void planMemory(Settings& settings, const MachineSize& machine) {
  const bool has_budget = settings.memory_budget > 0;
  if (settings.workers == 0) {
    const uint64_t for_jobs = has_budget ? settings.memory_budget : machine.memory_bytes / 2;
    settings.workers =
        static_cast<unsigned>(std::clamp<uint64_t>(for_jobs / kLeastForOneJob, 1, machine.cpus));
  }
  if (!has_budget) {
    settings.memory_cache_size = std::min(settings.memory_cache_size, machine.memory_bytes / 8);
    settings.memory_budget = budgetWithin(machine.memory_bytes, settings);
  }
  settings.request_memory = requestMemory(settings);
}

uint64_t transportMemory(const Settings& settings) {
  return std::max(requestMemory(settings) / 4, kLeastForTransport);
}

uint64_t backlogMemory(const Settings& settings) {
  if (settings.shared_cache.empty()) return 0;
  return std::clamp(settings.memory_budget / 16, kLeastForBacklog, kMostForBacklog);
}

uint64_t worstCaseMemory(const Settings& settings) {
  return settings.memory_budget + requestMemory(settings) + transportMemory(settings) +
         backlogMemory(settings) + (settings.workers * kRestingWorkerBytes) +
         settings.memory_cache_size + kDaemonAtRestBytes;
}

}  // namespace passmill::server
