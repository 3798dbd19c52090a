#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <bit>

#include "device.h"

namespace {

void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(hipGetErrorString(status));
}

class HipDevice : public Device {
 public:
  explicit HipDevice(const std::string& code_object) {
    int count = 0;
    if (hipGetDeviceCount(&count) != hipSuccess || count == 0)
      throw NoDevice("there is no AMD GPU");
    check(hipModuleLoadData(&module_, code_object.data()));
  }

  uint64_t upload(const std::string& bytes) override {
    void* buffer = nullptr;
    check(hipMalloc(&buffer, std::max<size_t>(bytes.size(), 1)));
    check(hipMemcpy(buffer, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
    return std::bit_cast<uint64_t>(buffer);
  }

  void download(uint64_t buffer, std::string& bytes) override {
    check(
        hipMemcpy(bytes.data(), std::bit_cast<void*>(buffer), bytes.size(), hipMemcpyDeviceToHost));
  }

  void run(const std::vector<Launch>& launches) override {
    for (Launch launch : launches) {
      hipFunction_t kernel = nullptr;
      check(hipModuleGetFunction(&kernel, module_, launch.symbol.c_str()));
      size_t size = launch.arguments.size();
      std::array<void*, 5> packed = {HIP_LAUNCH_PARAM_BUFFER_POINTER, launch.arguments.data(),
                                     HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
      const auto [x, y, z] = launch.block;
      check(hipModuleLaunchKernel(kernel, launch.grid[0], launch.grid[1], launch.grid[2], x, y, z,
                                  launch.shared_bytes, nullptr, nullptr, packed.data()));
    }
    check(hipDeviceSynchronize());
  }

 private:
  hipModule_t module_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> openDevice(const std::string& binary) {
  return std::make_unique<HipDevice>(binary);
}
