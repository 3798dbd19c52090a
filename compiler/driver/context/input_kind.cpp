#include "compiler/driver/context/input_kind.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <initializer_list>
#include <utility>

namespace passmill::compiler {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSpace = " \t\r\n\f\v";

constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kOtherFormats = {{
    {"\177ELF", "an ELF file (an object file, a code object or a cubin)"},
    {"\x03\x02\x23\x07", "a SPIR-V module"},
    {"\x50\xED\x55\xBA", "a fatbin"},
    {"__CLANG_OFFLOAD_BUNDLE__", "a Clang offload bundle"},
    {"CCOB", "a compressed Clang offload bundle"},
    {"!<arch>", "an archive"},
    {"\x1F\x8B", "a gzip file"},
    {"\x28\xB5\x2F\xFD", "a zstd file"},
    {"PK\x03\x04", "a zip file"},
}};

std::string_view from(std::string_view text, size_t offset) {
  return text.substr(std::min(offset, text.size()));
}

std::string_view skipSpace(std::string_view text) {
  return from(text, text.find_first_not_of(kSpace));
}

// Skips the comments of every language that we tell apart.
std::string_view skipComments(std::string_view text) {
  while (true) {
    text = skipSpace(text);
    if (text.starts_with(';') || text.starts_with("//")) {
      text = from(text, text.find_first_of("\r\n"));
    } else if (const size_t end =
                   text.starts_with("/*") ? text.find("*/", 2) : std::string_view::npos;
               end != std::string_view::npos) {
      text.remove_prefix(end + 2);
    } else {
      return text;
    }
  }
}

std::string_view leadingWord(std::string_view text) {
  const auto* end = std::find_if_not(text.begin(), text.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  });
  return {text.begin(), end};
}

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool startsMlir(std::string_view code) {
  if (code.starts_with('"')) return true;
  if (code.starts_with('#') || code.starts_with('!')) {
    // An alias. LLVM's metadata is "!name = !..." or "!name = distinct ...".
    const std::string_view name = leadingWord(code.substr(1));
    const std::string_view rest = skipSpace(code.substr(1 + name.size()));
    if (name.empty() || !rest.starts_with('=')) return false;
    const std::string_view value = skipSpace(rest.substr(1));
    if (code.starts_with('#')) return true;
    return std::isdigit(static_cast<unsigned char>(name.front())) == 0 && !value.starts_with("!{");
  }
  const std::string_view word = leadingWord(code);
  if (word == "module") return leadingWord(skipSpace(code.substr(word.size()))) != "asm";
  return isOneOf(word.substr(0, word.find('.')),
                 {"builtin", "func", "gpu", "llvm", "memref", "spirv"});
}

// Such as '# 1 "a.ptx"' and '#line 1 "a.ptx"'.
bool startsLineMarker(std::string_view code) {
  if (!code.starts_with('#')) return false;
  const std::string_view word = leadingWord(skipSpace(code.substr(1)));
  return word == "line" ||
         (!word.empty() && std::isdigit(static_cast<unsigned char>(word.front())) != 0);
}

bool startsPtx(std::string_view code) {
  while (startsLineMarker(code)) code = skipComments(from(code, code.find_first_of("\r\n")));
  return isOneOf(leadingWord(code), {".version", ".target"});
}

std::string_view describeOtherText(std::string_view code) {
  const std::string_view word = leadingWord(code);
  if (isOneOf(word, {".amdgcn_target", ".text", ".section", ".file"})) return "assembly";
  if (word == "OpCapability") return "SPIR-V assembly";
  if (isOneOf(word, {"import", "from", "def"})) return "Python source";
  if (code.starts_with('#') || code.starts_with("[[") ||
      isOneOf(word, {"__global__", "__device__", "__constant__", "__attribute__", "__kernel",
                     "kernel",     "class",      "const",        "constexpr",     "extern",
                     "float",      "inline",     "int",          "namespace",     "static",
                     "struct",     "template",   "typedef",      "using",         "void"})) {
    return "C or C++ source (CUDA, HIP, OpenCL or a shader)";
  }
  return {};
}

}  // namespace

Classification classifyInput(std::string_view input) {
  if (input.starts_with("BC\xC0\xDE") || input.starts_with("\xDE\xC0\x17\x0B")) {
    return {.kind = InputKind::kLlvmBitcode};
  }
  if (input.starts_with("ML\xEFR")) return {.kind = InputKind::kMlirBytecode};
  for (const auto& [magic, description] : kOtherFormats) {
    if (input.starts_with(magic)) return {.kind = InputKind::kOther, .description = description};
  }

  const std::string_view code = skipComments(input);
  const bool binary = std::ranges::any_of(
      code.substr(0, std::min<size_t>(256, code.find('"'))), [](unsigned char c) {
        return c < ' ' && kSpace.find(static_cast<char>(c)) == std::string_view::npos && c != '\0';
      });
  if (binary) return {.kind = InputKind::kOther, .description = "binary data in an unknown format"};
  if (startsMlir(code)) return {.kind = InputKind::kMlirText};
  if (startsPtx(code)) return {.kind = InputKind::kPtx};
  if (const std::string_view other = describeOtherText(code); !other.empty()) {
    return {.kind = InputKind::kOther, .description = other};
  }
  return {.kind = InputKind::kLlvmText};
}

std::optional<size_t> findDeepNesting(std::string_view text, std::string_view comment,
                                      unsigned limit) {
  unsigned depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '(' || c == '[' || c == '{' || c == '<') {
      if (++depth > limit) return at;
    } else if (c == ')' || c == ']' || c == '}' || c == '>') {
      const bool arrow = c == '>' && at > 0 && text[at - 1] == '-';
      if (depth > 0 && !arrow) --depth;
    } else if (c == '"') {
      at = std::min(text.find('"', at + 1), text.size());
    } else if (c == comment.front() && text.substr(at).starts_with(comment)) {
      at = std::min(text.find_first_of("\r\n"sv, at), text.size());
    }
  }
  return std::nullopt;
}

}  // namespace passmill::compiler
