#include "client/launcher/preamble/symbols.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "client/launcher/preamble/declarations.h"
#include "client/launcher/preamble/directives.h"
#include "partition/ir_module.h"

namespace passmill::launcher {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kMangled = "_Z";

using Names = std::set<std::string_view>;

// Bitcode is a list of blocks, and the last has the symbols, with nothing between them.
std::string_view whereSymbolsAre(std::string_view ir) {
  if (!isBitcode(ir)) return ir;
  std::string_view last = ir;
  for (size_t at = 4; at + 8 <= ir.size(); at += 8 + last.size()) {
    uint32_t words = 0;
    std::memcpy(&words, ir.data() + at + 4, sizeof words);
    last = ir.substr(at + 8, size_t{words} * 4);
  }
  return last;
}

// One from bitcode may have the next few at its end. One that holds "_Z" is cut there.
Names mangledNamesIn(std::string_view ir) {
  ir = whereSymbolsAre(ir);
  Names names;
  for (size_t at = ir.find(kMangled); at != kNone;) {
    const size_t next = ir.find(kMangled, at + kMangled.size());
    names.insert(identifierAt(ir.substr(at, next - at)));
    at = next;
  }
  return names;
}

// Takes "4name" off the text. Empty if it does not start with one.
std::string_view takeSourceName(std::string_view& text) {
  size_t length = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), length);
  const std::string_view name = std::string_view(end, text.end()).substr(0, length);
  text = std::string_view(name.end(), text.end());
  return name;
}

// What it is cleared under, if it is one of these or local to one. The instances of a template are
// cleared together.
std::string suspectIn(std::string_view symbol, const Names& two_sided) {
  std::string_view rest = symbol.substr(kMangled.size());
  rest.remove_prefix(std::min(rest.find_first_not_of('Z'), rest.size()));
  const bool nested = rest.starts_with('N');
  rest.remove_prefix(std::min(rest.find_first_not_of("NrVKRO"), rest.size()));
  if (rest.starts_with('S')) return "";
  std::string_view name;
  do {
    if (rest.starts_with('L')) rest.remove_prefix(1);
    const std::string_view next = takeSourceName(rest);
    if (next.empty()) break;
    // It was cut short.
    if (rest.empty() && symbol.find(std::to_string(next.size()) + std::string(next)) == kNone)
      return std::string(symbol);
    name = next;
    // An ABI tag.
    while (rest.starts_with('B')) takeSourceName(rest = rest.substr(1));
  } while (nested);
  if ((nested || name.empty()) && !rest.empty() && absl::ascii_islower(rest.front()))
    name = kAnyOperator;
  if (!rest.starts_with('I')) return two_sided.contains(name) ? std::string(symbol) : "";

  std::string key(symbol.begin(), rest.begin());
  const size_t bare = key.size();
  // The name of a member comes after the arguments of its class.
  for (size_t at = rest.find('E'); nested && at != kNone; at = rest.find('E', at + 1)) {
    std::string_view after = rest.substr(at + 1);
    const std::string_view member = takeSourceName(after);
    if (two_sided.contains(member)) key.append(" ").append(member);
  }
  return key.size() > bare || two_sided.contains(name) ? key : "";
}

// The host's functions and variables are not emitted for the device, whichever header used them.
void addUndefined(std::string_view ir, std::set<std::string>& suspects) {
  while (!ir.empty()) {
    const std::string_view line = partition::takeLine(ir);
    const bool variable = line.starts_with('@') && line.find(" = external ") != kNone &&
                          line.find(" addrspace(3) ") == kNone;
    if (!variable && !line.starts_with("declare ")) continue;
    const std::string_view rest = line.substr(line.find('@') + 1);
    if (!rest.starts_with("llvm.")) suspects.emplace(rest.substr(0, partition::nameLength(rest)));
  }
}

bool contains(std::string_view bytes, std::string_view part) {
  return memmem(bytes.data(), bytes.size(), part.data(), part.size()) != nullptr;
}

// The whole bytes that `text` fills, if each character takes `width` bits and `skip` are left out.
std::string packed(std::string_view text, unsigned width, unsigned skip) {
  std::string bytes((text.size() * width - skip) / 8, '\0');
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    const auto character = static_cast<unsigned char>(text[(bit + skip) / width]);
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] |
                                       (((character >> ((bit + skip) % width)) & 1U) << (bit % 8)));
  }
  return bytes;
}

}  // namespace

bool isBitcode(std::string_view ir) { return ir.starts_with("BC"); }

std::set<std::string> suspectsIn(std::string_view ir, const cache::Preamble& preamble) {
  std::set<std::string> suspects;
  if (!isBitcode(ir)) addUndefined(ir, suspects);
  const Names two_sided(preamble.two_sided().begin(), preamble.two_sided().end());
  if (two_sided.empty()) return suspects;
  for (const std::string_view symbol : mangledNamesIn(ir))
    suspects.insert(suspectIn(symbol, two_sided));
  suspects.erase("");
  for (const std::string& name : preamble.unmangled()) {
    if (mayHaveSymbol(ir, name)) suspects.insert(name);
  }
  return suspects;
}

bool hasUnnamedTypes(std::string_view ir) {
  return contains(ir, "$_") && std::ranges::any_of(mangledNamesIn(ir), [](std::string_view symbol) {
           return symbol.find("$_") != kNone;
         });
}

bool mayHaveSymbol(std::string_view ir, std::string_view name) {
  return contains(whereSymbolsAre(ir), name);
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
