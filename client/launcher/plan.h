// The driver's jobs, cut where the service takes over.
#pragma once

#include <optional>

#include "client/launcher/driver.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill::launcher {

// One architecture.
struct DeviceStep {
  // Stops at unoptimized IR.
  Command front_end;
  std::filesystem::path ir_file;
  // The headers that it read, system headers aside.
  std::filesystem::path dependency_file;
  // All but the module.
  v1::CompileRequest request;
  // Where the later jobs expect the results.
  std::filesystem::path binary_file;
  std::filesystem::path ptx_file;
  // The program that the service stands in for. Empty for AMD.
  std::string ptxas;
};

struct Plan {
  std::vector<DeviceStep> devices;
  // Joins their binaries.
  std::optional<Command> bundler;
  // Reads the bundle from its standard input, so that it can start before there is one.
  std::optional<Command> host;
  std::filesystem::path bundle_file;
};

bool isDeviceCompile(const Command& job);

// Fails with the reason to run the command locally.
absl::StatusOr<Plan> makePlan(const DriverAnswer& driver, const std::filesystem::path& folder);

}  // namespace passmill::launcher
