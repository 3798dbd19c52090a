// The devices that the example hosts will use. The drivers are loaded at run time, since a machine
// may have either or none.
#pragma once

#include <string>

namespace gpu_kit {

struct Device {
  // Its name and its driver's. If there is none, why.
  std::string description;
  bool present = false;
  // The driver is installed, and does not work.
  bool broken = false;
  // For NVIDIA: 90 for sm_90, and 13 for a driver of CUDA 13.
  int chip = 0;
  int cuda_major = 0;
};

Device findCudaDevice();
Device findVulkanDevice();

}  // namespace gpu_kit
