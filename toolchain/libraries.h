#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace passmill::toolchain {

// The shared libraries that a program loads when it starts in `environment`, and the loader itself.
// The loader lists them without running the program. It fails for a file that is no ELF program.
absl::StatusOr<std::vector<std::filesystem::path>> librariesOf(
    const std::filesystem::path& program, std::vector<std::string> environment);

}  // namespace passmill::toolchain
