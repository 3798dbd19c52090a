#pragma once

#include <cstdint>
#include <filesystem>

namespace passmill {

struct MachineSize {
  unsigned cpus;
  uint64_t memory_bytes;
};

// What this process may use: the least of the machine's, its CPU affinity, and the limits of its
// cgroup (version 1 or 2) and of those above it.
MachineSize machineSize(const std::filesystem::path& membership = "/proc/self/cgroup",
                        const std::filesystem::path& cgroup_root = "/sys/fs/cgroup");

}  // namespace passmill
