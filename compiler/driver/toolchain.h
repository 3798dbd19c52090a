// All that the output depends on, apart from the job.
#pragma once

#include <string>

#include "compiler/llvm/device_libraries.h"
#include "compiler/targets/nvidia/ptxas.h"
#include "worker/worker.pb.h"

namespace passmill::compiler {

struct Toolchain {
  // Reads the files that `paths` names. A file that is missing or unreadable is left out.
  explicit Toolchain(worker::Setup paths);

  worker::Setup setup;
  // By file name without ".bc".
  DeviceLibraries rocm;
  // One library, "libdevice".
  DeviceLibraries cuda;
  Ptxas ptxas;
  // A hash of this program, the C library, the device libraries and ptxas.
  std::string fingerprint;
};

}  // namespace passmill::compiler
