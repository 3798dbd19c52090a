// Where the PATH leads to ptxas and libdevice.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace passmill {

// Under a root, in the order of preference.
inline constexpr std::array kPtxasFiles = {"bin/ptxas"};
inline constexpr std::array kLibdeviceFiles = {"nvvm/libdevice/libdevice.10.bc",
                                               "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc"};

// The parent of each absolute folder of this PATH, once.
std::vector<std::filesystem::path> rootsOnPath(std::string_view path);

// Those of them that have one of the files now.
std::vector<std::filesystem::path> cudaRootsOnPath(std::string_view path);

// Such as "12.8", from what ptxas prints for --version. Empty for another program, or before
// CUDA 11.
std::string releaseOfPtxas(std::string_view printed);

}  // namespace passmill
