// What host.cpp needs of a GPU. Each program links one implementation.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

struct Launch {
  std::string symbol;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  // HIP's and CUDA's argument buffer, or Vulkan's push constants.
  std::vector<char> arguments;
  // On Vulkan, the buffer of each binding.
  std::vector<uint64_t> bindings;
};

class Device {
 public:
  virtual ~Device() = default;

  // Returns the buffer's address, or on Vulkan a handle. It lives as long as the program.
  virtual uint64_t upload(const std::string& bytes) = 0;
  virtual void download(uint64_t buffer, std::string& bytes) = 0;
  // Runs them one after another, and waits for the last.
  virtual void run(const std::vector<Launch>& launches) = 0;
};

struct NoDevice : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Loads a binary of passmill's. Throws NoDevice if the machine has no such GPU.
std::unique_ptr<Device> openDevice(const std::string& binary);
