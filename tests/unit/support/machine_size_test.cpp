#include "support/machine_size.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "support/temporary_folder.h"

namespace passmill {
namespace {

MachineSize sizeWith(const std::map<std::string, std::string>& files) {
  const TemporaryFolder folder;
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((folder.path() / name).parent_path());
    std::ofstream(folder.path() / name) << contents;
  }
  return machineSize(folder.path() / "membership", folder.path());
}

TEST(MachineSize, FollowsTheTightestOfAVersion2CgroupAndItsParents) {
  const MachineSize size = sizeWith({{"membership", "0::/pod/container\n"},
                                     {"pod/memory.max", "300000000\n"},
                                     {"pod/cpu.max", "max 100000\n"},
                                     {"pod/container/memory.max", "max\n"},
                                     {"pod/container/cpu.max", "50000 100000\n"}});
  EXPECT_EQ(size.cpus, 1U);
  EXPECT_EQ(size.memory_bytes, 300'000'000U);
}

TEST(MachineSize, FollowsAVersion1Cgroup) {
  const MachineSize size = sizeWith({{"membership", "4:memory:/job\n2:cpu,cpuacct:/job\n"},
                                     {"memory/job/memory.limit_in_bytes", "200000000\n"},
                                     {"cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n"},
                                     {"cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(size.cpus, 1U);
  EXPECT_EQ(size.memory_bytes, 200'000'000U);
}

TEST(MachineSize, IsTheMachinesWithoutLimits) {
  const MachineSize size =
      sizeWith({{"membership", "0::/\n"}, {"memory.max", "max\n"}, {"cpu.max", "max 100000\n"}});
  EXPECT_EQ(size.cpus, sizeWith({}).cpus);
  EXPECT_GT(size.memory_bytes, 300'000'000U);
}

}  // namespace
}  // namespace passmill
