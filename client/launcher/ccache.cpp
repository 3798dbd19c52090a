#include "client/launcher/ccache.h"

#include <algorithm>

#include "client/launcher/plan.h"

namespace passmill::launcher {

namespace fs = std::filesystem;

Storable whatCcacheMayStore(const DriverAnswer& driver) {
  std::error_code error;
  const fs::path parent = fs::read_symlink("/proc/" + std::to_string(getppid()) + "/exe", error);
  const auto device = std::ranges::find_if(driver.jobs, isDeviceCompile);
  if (parent.filename() != "ccache" || device == driver.jobs.end() || !has(driver.words, "-c") ||
      has(*device, "-E") || !has(driver.jobs.back(), "-o")) {
    return Storable::kAlways;
  }
  if (has(driver.jobs.back(), "-dependency-file") &&
      RunningCommand({parent, "--get-config", "depend_mode"}).finish().value_or("") == "true\n") {
    return Storable::kIfServed;
  }
  return valueOf(*device, "-x") == "cuda" ? Storable::kNever : Storable::kAlways;
}

void leaveCcacheNothing(const DriverAnswer& driver) {
  const fs::path object = valueOf(driver.jobs.back(), "-o");
  std::error_code error;
  if (fs::is_regular_file(object, error)) fs::remove(object, error);
}

}  // namespace passmill::launcher
