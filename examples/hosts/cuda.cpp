#include <cuda.h>

#include <algorithm>

#include "device.h"

namespace {

void check(CUresult status) {
  const char* message = "unknown error";
  if (status == CUDA_SUCCESS) return;
  cuGetErrorString(status, &message);
  throw std::runtime_error(message);
}

class CudaDevice : public Device {
 public:
  explicit CudaDevice(const std::string& cubin) {
    CUdevice device = 0;
    if (cuInit(0) != CUDA_SUCCESS || cuDeviceGet(&device, 0) != CUDA_SUCCESS)
      throw NoDevice("there is no NVIDIA GPU");
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module_, cubin.data()));
  }

  uint64_t upload(const std::string& bytes) override {
    CUdeviceptr buffer = 0;
    check(cuMemAlloc(&buffer, std::max<size_t>(bytes.size(), 1)));
    check(cuMemcpyHtoD(buffer, bytes.data(), bytes.size()));
    return buffer;
  }

  void download(uint64_t buffer, std::string& bytes) override {
    check(cuMemcpyDtoH(bytes.data(), buffer, bytes.size()));
  }

  void run(const std::vector<Launch>& launches) override {
    for (Launch launch : launches) {
      CUfunction kernel = nullptr;
      check(cuModuleGetFunction(&kernel, module_, launch.symbol.c_str()));
      size_t size = launch.arguments.size();
      std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, launch.arguments.data(),
                                    CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
      check(cuLaunchKernel(kernel, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                           launch.block[1], launch.block[2], launch.shared_bytes, nullptr, nullptr,
                           size > 0 ? extra.data() : nullptr));
    }
    check(cuCtxSynchronize());
  }

 private:
  CUmodule module_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> openDevice(const std::string& binary) {
  return std::make_unique<CudaDevice>(binary);
}
