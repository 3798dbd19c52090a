// Why the launcher runs a command on this machine, and how often it has.
//
// The counts are in the client's cache folder, since one reason is that there is no daemon to tell.
// Each is a file, launcher/NAME, that holds a decimal number.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace passmill::launcher {

struct Reason {
  std::string_view name;
  std::string_view meaning;
  // Whether --no-fallback makes it an error.
  bool is_fallback = true;
};

inline constexpr Reason kNoDeviceCode{"no_device_code", "no device code is generated", false};
inline constexpr Reason kDiagnostics{"diagnostics", "Clang has to word a warning or an error",
                                     false};
inline constexpr Reason kLink{"link", "a link step"};
inline constexpr Reason kOtherCompiler{"compiler", "the compiler is not Clang"};
inline constexpr Reason kNewerClang{"newer_clang", "Clang is newer than the service's LLVM"};
inline constexpr Reason kOtherPtxas{"ptxas_version", "the service has another major ptxas"};
inline constexpr Reason kRelocatable{"rdc", "relocatable device code"};
inline constexpr Reason kUnknownFlag{"flag", "a flag that the service cannot honour"};
inline constexpr Reason kRefused{"refused", "the service did not compile the device code"};
inline constexpr Reason kNoService{"no_service", "the service cannot be used"};
inline constexpr Reason kSystem{"system", "a file or a process could not be made"};

absl::Status runLocally(const Reason& reason, const std::string& detail);
// kNoService for a status that runLocally did not make.
const Reason& reasonOf(const absl::Status& status);

struct Tally {
  uint64_t served = 0;
  // Those that have happened.
  std::vector<std::pair<const Reason*, uint64_t>> local;
};

// `outcome` is OK for a command that the service compiled.
void count(const absl::Status& outcome);
Tally readTally();

}  // namespace passmill::launcher
