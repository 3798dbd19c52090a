#include <cuda.h>

#include <algorithm>
#include <map>

#include "device.h"

namespace {

void check(CUresult status, const std::string& what) {
  if (status == CUDA_SUCCESS) return;
  const char* message = nullptr;
  cuGetErrorString(status, &message);
  throw std::runtime_error(what + " failed: " + (message != nullptr ? message : "unknown error") +
                           " (" + std::to_string(status) + ")");
}

class CudaDevice : public Device {
 public:
  // `image` is a cubin, a fatbin or PTX.
  explicit CudaDevice(const std::string& image) {
    CUdevice device = 0;
    if (cuInit(0) != CUDA_SUCCESS || cuDeviceGet(&device, 0) != CUDA_SUCCESS)
      throw NoDevice("there is no NVIDIA GPU");
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, device), "making a context");
    check(cuCtxSetCurrent(context), "making a context");
    check(cuModuleLoadData(&module_, image.c_str()), "loading the binary");
  }

  uint64_t upload(const std::string& bytes) override {
    CUdeviceptr buffer = 0;
    check(cuMemAlloc(&buffer, std::max<size_t>(bytes.size(), 1)), "allocating a buffer");
    check(cuMemcpyHtoD(buffer, bytes.data(), bytes.size()), "copying to the GPU");
    return buffer;
  }

  void download(uint64_t buffer, std::string& bytes) override {
    check(cuMemcpyDtoH(bytes.data(), buffer, bytes.size()), "copying from the GPU");
  }

  void run(const std::vector<Launch>& launches) override {
    for (Launch launch : launches) {
      CUfunction& kernel = kernels_[launch.symbol];
      if (kernel == nullptr) {
        check(cuModuleGetFunction(&kernel, module_, launch.symbol.c_str()),
              "looking up " + launch.symbol);
      }
      // A kernel has 48 KiB of shared memory, its static part included, unless it asks for more.
      if (launch.shared_bytes > 0) {
        check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 static_cast<int>(launch.shared_bytes)),
              "asking for " + std::to_string(launch.shared_bytes) + " bytes of shared memory");
      }
      size_t size = launch.arguments.size();
      std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, launch.arguments.data(),
                                    CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
      check(cuLaunchKernel(kernel, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                           launch.block[1], launch.block[2], launch.shared_bytes, nullptr, nullptr,
                           size > 0 ? extra.data() : nullptr),
            "launching " + launch.symbol);
    }
    check(cuCtxSynchronize(), "running the kernels");
  }

 private:
  CUmodule module_ = nullptr;
  std::map<std::string, CUfunction> kernels_;
};

}  // namespace

std::unique_ptr<Device> openDevice(const std::string& binary) {
  return std::make_unique<CudaDevice>(binary);
}
