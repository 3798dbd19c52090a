// The symbols of the device's IR text, or of the host's bitcode.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace passmill::launcher {

struct Symbol {
  std::string_view name;
  bool function = false;
  bool undefined = false;
};

bool isBitcode(std::string_view ir);

// Without intrinsics and workgroup memory. Nothing if they cannot be read.
std::optional<std::vector<Symbol>> symbolsOf(std::string_view ir);

// Whether a string in the IR may hold this text.
bool mayHoldText(std::string_view ir, std::string_view text);

}  // namespace passmill::launcher
