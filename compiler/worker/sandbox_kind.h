#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace passmill::worker {

// What keeps a sandboxed process from the machine's files. Each kind comes with seccomp.
enum class SandboxKind : uint8_t {
  kLandlock,
  kNamespaces,
  // Nothing of ours: the daemon's container does.
  kContainer,
};

// By SandboxKind.
inline constexpr std::array<std::string_view, 3> kSandboxNames = {"landlock", "namespaces",
                                                                  "container"};

// A worker's only argument is this, and then a name.
inline constexpr std::string_view kSandboxArgument = "--sandbox=";

inline std::string_view nameOf(SandboxKind kind) {
  return kSandboxNames.at(static_cast<size_t>(kind));
}

inline std::optional<SandboxKind> sandboxNamed(std::string_view name) {
  for (size_t index = 0; index < kSandboxNames.size(); ++index) {
    if (kSandboxNames.at(index) == name) return static_cast<SandboxKind>(index);
  }
  return std::nullopt;
}

}  // namespace passmill::worker
