#include "client/launcher/preamble/symbols.h"

#include <cstdint>
#include <cstring>
#include <string>

#include "partition/ir_module.h"
#include "support/lines.h"

namespace passmill::launcher {
namespace {

// Little-endian. Zero past the end.
uint64_t wordAt(std::string_view bytes, size_t at) {
  uint32_t word = 0;
  if (at + sizeof word <= bytes.size()) std::memcpy(&word, bytes.data() + at, sizeof word);
  return word;
}

std::string_view sliceOf(std::string_view bytes, size_t start, size_t size) {
  return start <= bytes.size() ? bytes.substr(start, size) : std::string_view();
}

// Bitcode is a list of blocks. Two of them hold one blob each, after its abbreviation and its size.
std::string_view blobOf(std::string_view bitcode, uint64_t wanted) {
  constexpr unsigned kSizeBit = 24;
  constexpr unsigned kChunkBits = 6;
  for (size_t at = 4; at + 8 <= bitcode.size(); at += 8 + (4 * wordAt(bitcode, at + 4))) {
    if (((wordAt(bitcode, at) >> 2) & 0xff) != wanted) continue;
    const std::string_view block = sliceOf(bitcode, at + 8, 4 * wordAt(bitcode, at + 4));
    const uint64_t bits = wordAt(block, 0) | (wordAt(block, 4) << 32);
    // The highest bit of each chunk of the size says that another follows.
    const bool one_chunk = ((bits >> (kSizeBit + kChunkBits - 1)) & 1) == 0;
    return sliceOf(block, one_chunk ? 4 : 8, kNone);
  }
  return {};
}

// The layout is that of LLVM's Object/IRSymtab.h.
std::optional<std::vector<Symbol>> symbolsOfBitcode(std::string_view bitcode) {
  constexpr uint64_t kStringBlock = 23;
  constexpr uint64_t kSymbolBlock = 25;
  constexpr size_t kSymbolsAt = 28;
  constexpr size_t kSymbolBytes = 24;
  constexpr uint64_t kUndefined = 1U << 3;
  constexpr uint64_t kExecutable = 1U << 13;
  const std::string_view strings = blobOf(bitcode, kStringBlock);
  const std::string_view table = blobOf(bitcode, kSymbolBlock);
  const size_t size = kSymbolBytes * wordAt(table, kSymbolsAt + 4);
  const std::string_view entries = sliceOf(table, wordAt(table, kSymbolsAt), size);
  if (table.empty() || entries.size() != size) return std::nullopt;
  std::vector<Symbol> symbols;
  for (size_t at = 0; at < size; at += kSymbolBytes) {
    const uint64_t flags = wordAt(entries, at + 20);
    const std::string_view name = sliceOf(strings, wordAt(entries, at), wordAt(entries, at + 4));
    if (name.size() != wordAt(entries, at + 4)) return std::nullopt;
    if (name.starts_with("llvm.")) continue;
    symbols.push_back({.name = name,
                       .function = (flags & kExecutable) != 0,
                       .undefined = (flags & kUndefined) != 0});
  }
  return symbols;
}

std::vector<Symbol> symbolsOfText(std::string_view ir) {
  std::vector<Symbol> symbols;
  while (!ir.empty()) {
    const std::string_view line = takeLine(ir);
    const bool function = line.starts_with("define ") || line.starts_with("declare ");
    if (!function && (!line.starts_with('@') || line.find(" addrspace(3) ") != kNone)) continue;
    std::string_view name = line.substr(line.find('@') + 1);
    name = name.substr(0, partition::nameLength(name));
    if (name.starts_with('"')) name = name.substr(1, name.size() - 2);
    if (name.starts_with("llvm.")) continue;
    symbols.push_back(
        {.name = name,
         .function = function,
         .undefined = function ? line.starts_with("declare") : line.find(" = external ") != kNone});
  }
  return symbols;
}

bool contains(std::string_view bytes, std::string_view part) {
  return memmem(bytes.data(), bytes.size(), part.data(), part.size()) != nullptr;
}

// The whole bytes that `text` fills, if each character takes `width` bits and `skip` are left out.
std::string packed(std::string_view text, unsigned width, unsigned skip) {
  std::string bytes(((text.size() * width) - skip) / 8, '\0');
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    const auto character = static_cast<unsigned char>(text[(bit + skip) / width]);
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] |
                                       (((character >> ((bit + skip) % width)) & 1U) << (bit % 8)));
  }
  return bytes;
}

}  // namespace

bool isBitcode(std::string_view ir) { return ir.starts_with("BC"); }

std::optional<std::vector<Symbol>> symbolsOf(std::string_view ir) {
  return isBitcode(ir) ? symbolsOfBitcode(ir) : symbolsOfText(ir);
}

bool mayHoldText(std::string_view ir, std::string_view text) {
  if (!isBitcode(ir)) return contains(ir, text);
  // Bitcode packs the characters of a string into 7 or 8 bits each, from any bit on.
  for (const unsigned width : {7U, 8U}) {
    for (unsigned skip = 0; skip < 8; ++skip) {
      if (contains(ir, packed(text, width, skip))) return true;
    }
  }
  return false;
}

}  // namespace passmill::launcher
