// The part of NVIDIA's driver API that the example host and the GPU kit use, on the emulator. It
// enforces the rules of the API's documentation. A module is a library from emulator.py.
//
// MOCK_CUDA holds the status of cuInit, the chip and the driver's version, as in "0 90 13000".
#include <cuda.h>
#include <elf.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <sstream>

#include "examples/hosts/device.h"

struct CUctx_st {};

struct CUfunc_st {
  std::string symbol;
  unsigned most_shared_bytes = 48 << 10;
};

struct CUmod_st {
  std::unique_ptr<Device> device;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

constexpr int kMostSharedBytes = 99 << 10;

struct Driver {
  int chip = 0;
  int version = 0;
  CUctx_st context;
  bool context_is_current = false;
  CUmod_st module;
  std::map<CUdeviceptr, std::vector<char>> buffers;
  // They run when the host waits, so a host that does not wait gets old data.
  std::vector<Launch> queued;
} driver;

CUresult provided(bool valid, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  return valid ? CUDA_SUCCESS : otherwise;
}

CUresult copy(void* to, const void* from, CUdeviceptr buffer, size_t size) {
  if (size > driver.buffers[buffer].size()) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(to, from, size);
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned flags) {
  int status = 0;
  const char* settings = std::getenv("MOCK_CUDA");
  std::istringstream(settings != nullptr ? settings : "0 90 13000") >> status >> driver.chip >>
      driver.version;
  return flags == 0 ? static_cast<CUresult>(status) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "refused by the mock";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = driver.version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return provided(driver.chip != 0, CUDA_ERROR_NOT_INITIALIZED);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "Mock GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const bool major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  *value = major ? driver.chip / 10 : driver.chip % 10;
  return provided(major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = &driver.context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  driver.context_is_current = context == &driver.context;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (!driver.context_is_current) return CUDA_ERROR_INVALID_CONTEXT;
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  if (header.e_machine != EM_X86_64) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const size_t size = header.e_shoff + (size_t{header.e_shnum} * header.e_shentsize);
  driver.module.device = openDevice(std::string(static_cast<const char*>(image), size));
  *module = &driver.module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = &module->functions.try_emplace(name, CUfunc_st{.symbol = name}).first->second;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  function->most_shared_bytes = value;
  return provided(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 &&
                  value <= kMostSharedBytes);
}

CUresult cuMemAlloc(CUdeviceptr* buffer, size_t size) {
  std::vector<char> bytes(size, '\x33');
  *buffer = reinterpret_cast<CUdeviceptr>(bytes.data());
  driver.buffers[*buffer] = std::move(bytes);
  return provided(size > 0);
}

CUresult cuMemcpyHtoD(CUdeviceptr buffer, const void* from, size_t size) {
  return copy(driver.buffers[buffer].data(), from, buffer, size);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr buffer, size_t size) {
  return copy(to, driver.buffers[buffer].data(), buffer, size);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned x, unsigned y, unsigned z, unsigned shared_bytes,
                        CUstream /*stream*/, void** parameters, void** extra) {
  const char* arguments = nullptr;
  size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) arguments = static_cast<char*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
  }
  if (parameters != nullptr || shared_bytes > function->most_shared_bytes || x * y * z == 0 ||
      x * y * z > 1024 || z > 64 || grid_x == 0 || grid_y - 1 >= 65535 || grid_z - 1 >= 65535) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Launch& launch = driver.queued.emplace_back();
  launch.symbol = function->symbol;
  launch.grid = {grid_x, grid_y, grid_z};
  launch.block = {x, y, z};
  launch.shared_bytes = shared_bytes;
  launch.arguments.assign(arguments, arguments + size);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  driver.module.device->run(driver.queued);
  driver.queued.clear();
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
