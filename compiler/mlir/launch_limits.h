// How large a launch may be.
#pragma once

#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {

inline constexpr int64_t kMaxBlockThreads = 1024;
// What passmill keeps to on every target, where it chooses the sizes. They are NVIDIA's, and for
// the grid and a block's z also the least that Vulkan promises.
inline constexpr BlockSize kPortableBlock = {1024, 1024, 64};
inline constexpr int64_t kPortableGridExtent = 65535;

// "any" has the limits of all three.
enum class Vendor : uint8_t { kAny, kAmd, kNvidia, kVulkan };

std::optional<Vendor> parseVendor(StringRef name);
StringRef nameOf(Vendor vendor);

// The most blocks along an axis, if each has `threads` along it.
int64_t maxGridExtent(Vendor vendor, unsigned axis, int64_t threads);

// Fails, with an error at `op` that names the limit. A size that is not known is not checked.
using KnownSizes = std::array<std::optional<int64_t>, 3>;
LogicalResult checkLaunchSizes(Operation* op, Vendor vendor, const KnownSizes& grid,
                               const KnownSizes& block);

}  // namespace passmill::compiler::portable
