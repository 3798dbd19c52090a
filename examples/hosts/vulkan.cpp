#include <vulkan/vulkan.h>

#include <algorithm>
#include <cstring>

#include "device.h"

namespace {

void check(VkResult result, const char* what) {
  if (result != VK_SUCCESS)
    throw std::runtime_error(std::string(what) + " failed: " + std::to_string(result));
}

// A structure with only its type filled in.
template <class Info>
Info blank(VkStructureType type) {
  Info info{};  // NOLINT(bugprone-invalid-enum-default-initialization): the caller sets those.
  info.sType = type;
  return info;
}

// What the device has, and of its features those that are to be enabled.
class Features {
 public:
  explicit Features(VkPhysicalDevice device) {
    properties_.pNext = &properties11_;
    properties11_.pNext = &properties12_;
    vkGetPhysicalDeviceProperties(device, &properties_.properties);
    if (properties_.properties.apiVersion < VK_API_VERSION_1_2)
      throw NoDevice("this example needs a device with Vulkan 1.2");
    vkGetPhysicalDeviceProperties2(device, &properties_);
    vkGetPhysicalDeviceFeatures2(device, &offered_.core);
    // vector.load may read past the end of a buffer.
    enabled_.core.features.robustBufferAccess = VK_TRUE;
    // No capability stands for subgroup operations on 64-bit integers.
    enabled_.v12.shaderSubgroupExtendedTypes = offered_.v12.shaderSubgroupExtendedTypes;
  }

  // Enables what the module's capabilities and execution modes need, or throws. The numbers are the
  // SPIR-V specification's. The extensions that passmill declares are part of Vulkan 1.2.
  void enableFor(const std::vector<uint32_t>& module) {
    constexpr uint32_t kOpExecutionMode = 16;
    constexpr uint32_t kOpCapability = 17;
    require(module.at(1) < 0x10600 || properties_.properties.apiVersion >= VK_API_VERSION_1_3,
            "SPIR-V 1.6");
    for (size_t at = 5; at < module.size(); at += std::max(module[at] >> 16, 1U)) {
      const uint32_t opcode = module[at] & 0xFFFF;
      if (opcode == kOpCapability) enableCapability(module.at(at + 1));
      if (opcode == kOpExecutionMode && module[at] >> 16 == 4)
        checkFloatMode(module.at(at + 2), module.at(at + 3));
    }
  }

  [[nodiscard]] const VkPhysicalDeviceFeatures2* enabled() const { return &enabled_.core; }

 private:
  struct Chain {
    Chain() {
      core.pNext = &v11;
      v11.pNext = &v12;
    }

    VkPhysicalDeviceFeatures2 core =
        blank<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    VkPhysicalDeviceVulkan11Features v11 = blank<VkPhysicalDeviceVulkan11Features>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
    VkPhysicalDeviceVulkan12Features v12 = blank<VkPhysicalDeviceVulkan12Features>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  };

  static void require(bool present, const std::string& what) {
    if (!present) throw std::runtime_error("the module needs " + what + ", which the device lacks");
  }

  // Null for a capability that needs no feature.
  static std::pair<const char*, VkBool32*> featureFor(uint32_t capability, Chain& chain) {
    switch (capability) {
      case 9:
        return {"Float16", &chain.v12.shaderFloat16};
      case 10:
        return {"Float64", &chain.core.features.shaderFloat64};
      case 11:
        return {"Int64", &chain.core.features.shaderInt64};
      case 12:
        return {"Int64Atomics", &chain.v12.shaderBufferInt64Atomics};
      case 22:
        return {"Int16", &chain.core.features.shaderInt16};
      case 39:
        return {"Int8", &chain.v12.shaderInt8};
      case 4433:
        return {"StorageBuffer16BitAccess", &chain.v11.storageBuffer16BitAccess};
      case 4434:
        return {"StorageUniform16", &chain.v11.uniformAndStorageBuffer16BitAccess};
      case 4435:
        return {"StoragePushConstant16", &chain.v11.storagePushConstant16};
      case 4448:
        return {"StorageBuffer8BitAccess", &chain.v12.storageBuffer8BitAccess};
      case 4449:
        return {"UniformAndStorageBuffer8BitAccess", &chain.v12.uniformAndStorageBuffer8BitAccess};
      case 4450:
        return {"StoragePushConstant8", &chain.v12.storagePushConstant8};
      default:
        return {};
    }
  }

  void enableCapability(uint32_t capability) {
    if (const auto [name, offered] = featureFor(capability, offered_); offered != nullptr) {
      require(*offered == VK_TRUE, name);
      *featureFor(capability, enabled_).second = VK_TRUE;
    }
    if (enabled_.v12.shaderBufferInt64Atomics == VK_TRUE)
      enabled_.v12.shaderSharedInt64Atomics = offered_.v12.shaderSharedInt64Atomics;
    // GroupNonUniform and the seven after it are in the order of Vulkan's bits.
    if (const uint32_t bit = capability - 61; bit < 8) {
      require(((properties11_.subgroupSupportedOperations >> bit) & 1) != 0,
              "the subgroup operations of capability " + std::to_string(capability));
    }
  }

  void checkFloatMode(uint32_t mode, uint32_t width) const {
    const VkPhysicalDeviceVulkan12Properties& has = properties12_;
    const auto check = [&](const std::string& name, std::array<VkBool32, 3> by_width) {
      require(by_width.at(width / 32) == VK_TRUE, name + " for f" + std::to_string(width));
    };
    if (mode == 4461) {
      check("SignedZeroInfNanPreserve",
            {has.shaderSignedZeroInfNanPreserveFloat16, has.shaderSignedZeroInfNanPreserveFloat32,
             has.shaderSignedZeroInfNanPreserveFloat64});
    } else if (mode == 4462) {
      check("RoundingModeRTE", {has.shaderRoundingModeRTEFloat16, has.shaderRoundingModeRTEFloat32,
                                has.shaderRoundingModeRTEFloat64});
    }
  }

  Chain offered_;
  Chain enabled_;
  VkPhysicalDeviceProperties2 properties_ =
      blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  VkPhysicalDeviceVulkan11Properties properties11_ = blank<VkPhysicalDeviceVulkan11Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  VkPhysicalDeviceVulkan12Properties properties12_ = blank<VkPhysicalDeviceVulkan12Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
};

// It frees nothing: the program makes one call, and ends.
class VulkanDevice : public Device {
 public:
  explicit VulkanDevice(const std::string& binary) {
    std::vector<uint32_t> words(binary.size() / 4);
    std::memcpy(words.data(), binary.data(), words.size() * 4);
    choosePhysicalDevice();
    createDevice(words);
    auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
    pool.queueFamilyIndex = family_;
    check(vkCreateCommandPool(device_, &pool, nullptr, &commands_), "vkCreateCommandPool");

    auto shader = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    shader.codeSize = words.size() * 4;
    shader.pCode = words.data();
    check(vkCreateShaderModule(device_, &shader, nullptr, &shader_), "vkCreateShaderModule");
  }

  uint64_t upload(const std::string& bytes) override {
    auto info = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
    // Vulkan has no empty buffers.
    info.size = std::max<size_t>(bytes.size(), 4);
    info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
    Buffer& buffer = buffers_.emplace_back();
    check(vkCreateBuffer(device_, &info, nullptr, &buffer.handle), "vkCreateBuffer");

    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device_, buffer.handle, &needs);
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical_, &memory);
    auto allocation = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
    allocation.allocationSize = needs.size;
    constexpr VkMemoryPropertyFlags kMappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    // Vulkan promises that there is such a type.
    for (uint32_t& type = allocation.memoryTypeIndex;
         ((needs.memoryTypeBits >> type) & 1) == 0 ||
         (memory.memoryTypes[type].propertyFlags & kMappable) != kMappable;) {
      ++type;
    }
    VkDeviceMemory backing = nullptr;
    check(vkAllocateMemory(device_, &allocation, nullptr, &backing), "vkAllocateMemory");
    check(vkBindBufferMemory(device_, buffer.handle, backing, 0), "vkBindBufferMemory");
    check(vkMapMemory(device_, backing, 0, VK_WHOLE_SIZE, 0, &buffer.mapped), "vkMapMemory");
    std::memcpy(buffer.mapped, bytes.data(), bytes.size());
    return buffers_.size();
  }

  void download(uint64_t buffer, std::string& bytes) override {
    std::memcpy(bytes.data(), buffers_.at(buffer - 1).mapped, bytes.size());
  }

  // The launches are recorded the first time.
  void run(const std::vector<Launch>& launches) override {
    if (recorded_ == nullptr) {
      auto allocation =
          blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
      allocation.commandPool = commands_;
      allocation.commandBufferCount = 1;
      check(vkAllocateCommandBuffers(device_, &allocation, &recorded_), "vkAllocateCommandBuffers");
      const auto begin =
          blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
      check(vkBeginCommandBuffer(recorded_, &begin), "vkBeginCommandBuffer");
      for (const Launch& launch : launches) record(launch);
      check(vkEndCommandBuffer(recorded_), "vkEndCommandBuffer");
    }
    auto submit = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
    submit.commandBufferCount = 1;
    submit.pCommandBuffers = &recorded_;
    check(vkQueueSubmit(queue_, 1, &submit, nullptr), "vkQueueSubmit");
    check(vkQueueWaitIdle(queue_), "vkQueueWaitIdle");
  }

 private:
  struct Buffer {
    VkBuffer handle = nullptr;
    void* mapped = nullptr;
  };

  void choosePhysicalDevice() {
    auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
    application.apiVersion = VK_API_VERSION_1_3;
    auto info = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
    info.pApplicationInfo = &application;
    VkInstance instance = nullptr;
    uint32_t count = 1;
    if (vkCreateInstance(&info, nullptr, &instance) != VK_SUCCESS ||
        vkEnumeratePhysicalDevices(instance, &count, &physical_) < 0 || count == 0) {
      throw NoDevice("there is no Vulkan device");
    }
    std::array<VkQueueFamilyProperties, 16> families{};
    count = families.size();
    vkGetPhysicalDeviceQueueFamilyProperties(physical_, &count, families.data());
    while ((families.at(family_).queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) ++family_;
  }

  void createDevice(const std::vector<uint32_t>& module) {
    Features features(physical_);
    features.enableFor(module);
    const float priority = 1;
    auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
    queue.queueFamilyIndex = family_;
    queue.queueCount = 1;
    queue.pQueuePriorities = &priority;
    auto info = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
    info.pNext = features.enabled();
    info.queueCreateInfoCount = 1;
    info.pQueueCreateInfos = &queue;
    check(vkCreateDevice(physical_, &info, nullptr, &device_), "vkCreateDevice");
    vkGetDeviceQueue(device_, family_, 0, &queue_);
  }

  // Set 0, with a storage buffer at each binding.
  std::pair<VkDescriptorSetLayout, VkDescriptorSet> bind(const std::vector<uint64_t>& buffers) {
    std::vector<VkDescriptorSetLayoutBinding> bindings(buffers.size());
    for (uint32_t i = 0; i < bindings.size(); ++i) {
      bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
    }
    auto layout_info =
        blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
    layout_info.bindingCount = bindings.size();
    layout_info.pBindings = bindings.data();
    VkDescriptorSetLayout layout = nullptr;
    check(vkCreateDescriptorSetLayout(device_, &layout_info, nullptr, &layout),
          "vkCreateDescriptorSetLayout");

    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       layout_info.bindingCount + 1};
    auto pool = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
    pool.maxSets = pool.poolSizeCount = 1;
    pool.pPoolSizes = &size;
    auto allocation =
        blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
    check(vkCreateDescriptorPool(device_, &pool, nullptr, &allocation.descriptorPool),
          "vkCreateDescriptorPool");
    allocation.descriptorSetCount = 1;
    allocation.pSetLayouts = &layout;
    VkDescriptorSet set = nullptr;
    check(vkAllocateDescriptorSets(device_, &allocation, &set), "vkAllocateDescriptorSets");

    for (uint32_t i = 0; i < buffers.size(); ++i) {
      const VkDescriptorBufferInfo whole = {buffers_.at(buffers[i] - 1).handle, 0, VK_WHOLE_SIZE};
      auto write = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
      write.dstSet = set;
      write.dstBinding = i;
      write.descriptorCount = 1;
      write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
      write.pBufferInfo = &whole;
      vkUpdateDescriptorSets(device_, 1, &write, 0, nullptr);
    }
    return {layout, set};
  }

  void record(const Launch& launch) {
    const auto [set_layout, set] = bind(launch.bindings);
    std::vector<char> constants = launch.arguments;
    constants.resize((constants.size() + 3) / 4 * 4);
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                       static_cast<uint32_t>(constants.size())};
    auto layout = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
    layout.setLayoutCount = 1;
    layout.pSetLayouts = &set_layout;
    layout.pushConstantRangeCount = constants.empty() ? 0 : 1;
    layout.pPushConstantRanges = &range;

    auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    check(vkCreatePipelineLayout(device_, &layout, nullptr, &info.layout),
          "vkCreatePipelineLayout");
    info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.module = shader_;
    info.stage.pName = launch.symbol.c_str();
    VkPipeline pipeline = nullptr;
    check(vkCreateComputePipelines(device_, nullptr, 1, &info, nullptr, &pipeline),
          "vkCreateComputePipelines");

    vkCmdBindPipeline(recorded_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(recorded_, VK_PIPELINE_BIND_POINT_COMPUTE, info.layout, 0, 1, &set, 0,
                            nullptr);
    if (!constants.empty())
      vkCmdPushConstants(recorded_, info.layout, range.stageFlags, 0, range.size, constants.data());
    vkCmdDispatch(recorded_, launch.grid[0], launch.grid[1], launch.grid[2]);

    auto barrier = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT;
    barrier.dstAccessMask =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT;
    vkCmdPipelineBarrier(recorded_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &barrier, 0, nullptr, 0, nullptr);
  }

  VkPhysicalDevice physical_ = nullptr;
  uint32_t family_ = 0;
  VkDevice device_ = nullptr;
  VkQueue queue_ = nullptr;
  VkCommandPool commands_ = nullptr;
  VkShaderModule shader_ = nullptr;
  VkCommandBuffer recorded_ = nullptr;
  std::vector<Buffer> buffers_;
};

}  // namespace

std::unique_ptr<Device> openDevice(const std::string& binary) {
  return std::make_unique<VulkanDevice>(binary);
}
