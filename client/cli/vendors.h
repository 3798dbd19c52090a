// What the command line knows of each vendor beyond what a Result says.
#pragma once

#include <algorithm>
#include <array>

#include "passmill/v1/compiler.pb.h"

namespace passmill::cli {

struct VendorFacts {
  v1::Vendor vendor;
  // The extensions of its files. It has no bundles if that one is empty.
  const char* binary;
  const char* assembly;
  const char* bundle;
  // What `passmill doctor` compiles for, and the calling convention of a kernel there.
  const char* sample_target;
  const char* kernel_convention;
};

inline constexpr auto kVendors = std::to_array<VendorFacts>({
    {v1::VENDOR_AMD, ".hsaco", ".s", ".hipfb", "gfx90a", "amdgpu_kernel"},
    {v1::VENDOR_NVIDIA, ".cubin", ".ptx", ".fatbin", "sm_80", "ptx_kernel"},
    {v1::VENDOR_SPIRV, ".spv", ".spvasm", "", "opencl", "spir_kernel"},
});

// A daemon may have a vendor that this client, or even the API, does not name.
inline constexpr VendorFacts kOtherVendor = {
    v1::VENDOR_UNSPECIFIED, ".bin", ".s", ".bundle", "", ""};

inline const VendorFacts& factsOf(v1::Vendor vendor) {
  const auto* found = std::ranges::find(kVendors, vendor, &VendorFacts::vendor);
  return found != kVendors.end() ? *found : kOtherVendor;
}

}  // namespace passmill::cli
