#include "compiler/mlir/launch_limits.h"

namespace passmill::compiler::portable {
namespace {

// In the order of Vendor.
constexpr std::array<StringLiteral, 4> kNames = {"any", "amd", "nvidia", "vulkan"};

StringRef axisName(unsigned axis) { return StringRef("xyz").substr(axis, 1); }

LogicalResult checkBlock(Operation* op, Vendor vendor, const KnownSizes& block) {
  // Vulkan's limits are the device's.
  const bool fixed = vendor != Vendor::kVulkan;
  int64_t threads = 1;
  for (unsigned axis = 0; axis < block.size(); ++axis) {
    const int64_t extent = block.at(axis).value_or(1);
    if (extent < 1)
      return op->emitOpError("has a block whose ") << axisName(axis) << " is less than 1";
    const int64_t most = vendor == Vendor::kAmd ? kMaxBlockThreads : kPortableBlock.at(axis);
    if (!fixed) continue;
    if (extent > most) {
      return op->emitOpError("has a block of ")
             << extent << " threads in " << axisName(axis) << ", and the limit is " << most;
    }
    threads *= extent;
  }
  if (threads <= kMaxBlockThreads) return success();
  return op->emitOpError("has a block of ")
         << threads << " threads, and the limit is " << kMaxBlockThreads;
}

}  // namespace

std::optional<Vendor> parseVendor(StringRef name) {
  const auto* found = llvm::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Vendor>(found - kNames.begin());
}

StringRef nameOf(Vendor vendor) { return kNames.at(static_cast<size_t>(vendor)); }

int64_t maxGridExtent(Vendor vendor, unsigned axis, int64_t threads) {
  // AMD's dispatch packet counts threads, in 32 bits.
  if (vendor == Vendor::kAmd) return std::min<int64_t>(INT32_MAX, UINT32_MAX / threads);
  return vendor == Vendor::kNvidia && axis == 0 ? INT32_MAX : kPortableGridExtent;
}

LogicalResult checkLaunchSizes(Operation* op, Vendor vendor, const KnownSizes& grid,
                               const KnownSizes& block) {
  if (failed(checkBlock(op, vendor, block))) return failure();
  for (unsigned axis = 0; axis < grid.size(); ++axis) {
    const int64_t extent = grid.at(axis).value_or(0);
    const int64_t most = maxGridExtent(vendor, axis, block.at(axis).value_or(1));
    if (extent >= 0 && extent <= most) continue;
    InFlightDiagnostic error = op->emitOpError("has a grid of ")
                               << extent << " blocks in " << axisName(axis) << ", and the limit is "
                               << most;
    if (vendor == Vendor::kAmd) error << ", as there can be 4294967295 threads in one dimension";
    return error;
  }
  return success();
}

}  // namespace passmill::compiler::portable
