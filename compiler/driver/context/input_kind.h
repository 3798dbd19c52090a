// Tells what an input is from its content, without LLVM.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace passmill::compiler {

enum class InputKind : uint8_t { kLlvmText, kLlvmBitcode, kMlirText, kMlirBytecode, kPtx, kOther };

struct Classification {
  InputKind kind;
  // For kOther, such as "a fatbin".
  std::string_view description = {};
};

// Text must be UTF-8 with no byte order mark. What is nothing else counts as LLVM text.
Classification classifyInput(std::string_view input);

// The offset of the first bracket in `text` that is nested more than `limit` deep, if any.
// `comment` starts a line comment.
std::optional<size_t> findDeepNesting(std::string_view text, std::string_view comment,
                                      unsigned limit);

}  // namespace passmill::compiler
