// Why the launcher runs a command unchanged, and how often each thing has happened.
//
// The counts are in the client's cache folder, since a command needs no daemon. Each is a file,
// launcher/NAME or launcher/flags/FLAG, that holds a decimal number.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <map>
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
inline constexpr Reason kDiagnostics{"diagnostics", "the compiler has to word an error", false};
inline constexpr Reason kLink{"link", "a link step"};
inline constexpr Reason kOtherCompiler{"compiler", "the compiler is neither Clang nor nvcc"};
inline constexpr Reason kFlag{"flag", "a flag whose effect cannot be cached"};
inline constexpr Reason kUntraceable{"untraceable", "the compiler uses a server or a pipe"};
inline constexpr Reason kRefused{"refused", "the kernels' parts did not join"};
inline constexpr Reason kSystem{"system", "a file or a process could not be made"};

absl::Status runLocally(const Reason& reason, const std::string& detail,
                        const std::string& flag = "");
// For kFlag.
absl::Status runLocallyFor(const std::string& flag);
// kSystem for a status that runLocally did not make, or a name that no reason has.
const Reason& reasonOf(const absl::Status& status);
const Reason& reasonNamed(std::string_view name);
// Without its value. Empty if no flag is to blame.
std::string flagOf(const absl::Status& status);

struct Tally {
  // Hits, and commands that were compiled in steps.
  uint64_t served = 0;
  uint64_t hits = 0;
  // Those that have happened.
  std::vector<std::pair<const Reason*, uint64_t>> local;
  std::map<std::string, uint64_t> flags;
};

void countServed(bool hit);
void countLocal(const absl::Status& why);
Tally readTally();

}  // namespace passmill::launcher
