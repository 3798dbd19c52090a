#include "support/machine_size.h"

#include <absl/strings/str_split.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace passmill {
namespace {

namespace fs = std::filesystem;

// A limit that is absent, "max" or -1 reads as 0 or less.
void applyLimits(const fs::path& group, MachineSize& size) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    int64_t bytes = 0;
    std::ifstream(group / file) >> bytes;
    if (bytes > 0) size.memory_bytes = std::min(size.memory_bytes, static_cast<uint64_t>(bytes));
  }
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota > 0 && period > 0) {
    size.cpus = static_cast<unsigned>(std::min<int64_t>(size.cpus, (quota + period - 1) / period));
  }
}

}  // namespace

MachineSize machineSize(const fs::path& membership, const fs::path& cgroup_root) {
  MachineSize size{
      .cpus = static_cast<unsigned>(sysconf(_SC_NPROCESSORS_ONLN)),
      .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    size.cpus = static_cast<unsigned>(CPU_COUNT(&allowed));
  }
  // Each line is ID:CONTROLLERS:PATH, with no controllers in version 2.
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path group = cgroup_root / fields[1];
    applyLimits(group, size);
    for (const fs::path& step : fs::path(fields[2]).relative_path())
      applyLimits(group /= step, size);
  }
  return size;
}

}  // namespace passmill
