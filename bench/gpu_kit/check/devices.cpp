#include "bench/gpu_kit/check/devices.h"

#include <cuda.h>
#include <dlfcn.h>
#include <vulkan/vulkan.h>

#include <array>
#include <filesystem>
#include <stdexcept>

// Only for functions that the headers do not rename to another version.
#define LOADED(library, name) loaded<decltype(&(name))>(library, #name)

namespace gpu_kit {
namespace {

template <class Function>
Function loaded(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) throw std::runtime_error(std::string("the driver has no ") + name);
  return reinterpret_cast<Function>(function);
}

// NVIDIA's library is named after the driver, as in libcuda.so.580.65.06.
std::string driverRelease(void* library) {
  Dl_info info{};
  if (dladdr(dlsym(library, "cuInit"), &info) == 0) return "unknown";
  std::error_code error;
  const std::string file = std::filesystem::canonical(info.dli_fname, error).filename();
  const std::string release = file.substr(std::min(file.size(), sizeof "libcuda.so." - 1));
  return release.find('.') >= 3 && release.find('.') != std::string::npos ? release : "unknown";
}

Device describeCuda(void* library) {
  const auto check = [&](CUresult status) {
    if (status == CUDA_SUCCESS) return;
    const char* message = nullptr;
    LOADED(library, cuGetErrorString)(status, &message);
    throw std::runtime_error("the driver fails with error " + std::to_string(status) + ": " +
                             (message != nullptr ? message : "unknown"));
  };
  const CUresult started = LOADED(library, cuInit)(0);
  if (started == CUDA_ERROR_NO_DEVICE) return {.description = "the driver finds no GPU"};
  if (started == CUDA_ERROR_STUB_LIBRARY) return {.description = "libcuda.so.1 is only a stub"};
  check(started);

  CUdevice device = 0;
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  int version = 0;
  const auto attribute = LOADED(library, cuDeviceGetAttribute);
  check(LOADED(library, cuDeviceGet)(&device, 0));
  check(LOADED(library, cuDeviceGetName)(name.data(), name.size() - 1, device));
  check(attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  check(attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  check(LOADED(library, cuDriverGetVersion)(&version));
  const int chip = (10 * major) + minor;
  return {.description = std::string(name.data()) + " (sm_" + std::to_string(chip) + "), driver " +
                         driverRelease(library) + " for CUDA " + std::to_string(version / 1000) +
                         "." + std::to_string(version % 1000 / 10),
          .present = true,
          .chip = chip,
          .cuda_major = version / 1000};
}

Device describeVulkan(void* library) {
  VkApplicationInfo application{};
  application.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO;
  application.apiVersion = VK_API_VERSION_1_3;
  VkInstanceCreateInfo info{};
  info.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO;
  info.pApplicationInfo = &application;
  VkInstance instance = nullptr;
  VkPhysicalDevice device = nullptr;
  uint32_t count = 1;
  if (LOADED(library, vkCreateInstance)(&info, nullptr, &instance) != VK_SUCCESS ||
      LOADED(library, vkEnumeratePhysicalDevices)(instance, &count, &device) < 0 || count == 0) {
    return {.description = "the loader finds no device"};
  }
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): the driver fills them in.
  VkPhysicalDeviceVulkan12Properties driver{};
  VkPhysicalDeviceProperties2 all{};
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  LOADED(library, vkGetPhysicalDeviceProperties)(device, &all.properties);
  const std::string name = all.properties.deviceName;
  if (all.properties.apiVersion < VK_API_VERSION_1_3)
    return {.description = name + " does not have Vulkan 1.3"};
  driver.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
  all.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
  all.pNext = &driver;
  LOADED(library, vkGetPhysicalDeviceProperties2)(device, &all);
  LOADED(library, vkDestroyInstance)(instance, nullptr);
  return {.description = name + ", driver " + driver.driverName + " " + driver.driverInfo,
          .present = true};
}

Device find(const char* file, Device (*describe)(void*)) {
  void* library = dlopen(file, RTLD_LAZY);
  if (library == nullptr) return {.description = dlerror()};
  try {
    return describe(library);
  } catch (const std::runtime_error& error) {
    return {.description = error.what(), .broken = true};
  }
}

}  // namespace

Device findCudaDevice() { return find("libcuda.so.1", describeCuda); }
Device findVulkanDevice() { return find("libvulkan.so.1", describeVulkan); }

}  // namespace gpu_kit
