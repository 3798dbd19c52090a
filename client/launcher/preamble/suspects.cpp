#include "client/launcher/preamble/suspects.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "client/launcher/preamble/declarations.h"
#include "support/lines.h"

namespace passmill::launcher {
namespace {

using Names = std::unordered_set<std::string_view>;

template <typename List>
Names namesOf(const List& list) {
  return Names(list.begin(), list.end());
}

// Takes "4name" off the text. Empty if it does not start with one.
std::string_view takeSourceName(std::string_view& text) {
  size_t length = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), length);
  const std::string_view name = std::string_view(end, text.end()).substr(0, length);
  text = std::string_view(name.end(), text.end());
  return name;
}

// A mangled name up to its parameters or its first template arguments. For what is local to a
// function, that of the function.
struct Head {
  explicit Head(std::string_view symbol) : name(symbol) {
    if (!symbol.starts_with("_Z")) return;
    name = {};
    rest = symbol.substr(std::min(symbol.find_first_not_of('Z', 1), symbol.size()));
    nested = rest.starts_with('N');
    rest.remove_prefix(std::min(rest.find_first_not_of("NrVKRO"), rest.size()));
    if (rest.starts_with("St")) rest.remove_prefix(2);
    do {
      if (rest.starts_with('L')) rest.remove_prefix(1);
      const std::string_view next = takeSourceName(rest);
      if (next.empty()) break;
      name = next;
      // An ABI tag.
      while (rest.starts_with('B')) takeSourceName(rest = rest.substr(1));
    } while (nested);
    if ((nested || name.empty()) && !rest.empty() && absl::ascii_islower(rest.front()))
      name = kAnyOperator;
  }

  // Those that it may have in its declaration. A member's comes after the arguments of its class.
  [[nodiscard]] std::vector<std::string_view> ownNames() const {
    std::vector<std::string_view> names = {name};
    for (size_t at = rest.find('E'); nested && isTemplate() && at != kNone;
         at = rest.find('E', at + 1)) {
      std::string_view after = rest.substr(at + 1);
      // More than one, if that class holds another.
      for (auto next = takeSourceName(after); !next.empty(); next = takeSourceName(after))
        names.push_back(next);
    }
    return names;
  }

  [[nodiscard]] bool isTemplate() const { return rest.starts_with('I'); }

  std::string_view name;
  std::string_view rest;
  bool nested = false;
};

// Empty unless it is one of these. The instances of a template are cleared together.
std::string keyOf(std::string_view symbol, const Names& names) {
  const Head head(symbol);
  std::string matches;
  for (const std::string_view name : head.ownNames()) {
    if (names.contains(name)) matches.append(" ").append(name);
  }
  if (matches.empty()) return "";
  return head.isTemplate() ? std::string(symbol.begin(), head.rest.begin()) + matches
                           : std::string(symbol);
}

// "Ul" starts the type of a lambda. One in a function comes after "E", and one in the initializer
// of an inline variable after "M".
bool hasLambdaOfNamespace(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return false;
  for (size_t at = symbol.find("Ul"); at != kNone; at = symbol.find("Ul", at + 1)) {
    std::string_view before = symbol.substr(0, at);
    if (before.ends_with("NK")) before.remove_suffix(1);
    if (before.ends_with('N')) before.remove_suffix(1);
    const bool of_default_argument = before.ends_with("Ed_") || before.ends_with("Ed0_");
    if (!before.ends_with('E') && !before.ends_with('M') && !of_default_argument) return true;
  }
  return false;
}

bool isOfRuntime(std::string_view symbol) {
  return symbol == "__nvvm_reflect" || symbol == "vprintf" || symbol == "__assertfail";
}

}  // namespace

std::set<std::string> suspectsAmong(std::span<const Symbol> symbols, bool of_host,
                                    const cache::Preamble& preamble) {
  const Names two_sided = namesOf(preamble.two_sided());
  const Names device_only = of_host ? namesOf(preamble.device_only()) : Names();
  std::set<std::string> suspects;
  for (const Symbol& symbol : symbols) {
    if (symbol.function) suspects.insert(keyOf(symbol.name, two_sided));
    // Most of the other side's functions and variables are only declared.
    if (symbol.undefined &&
        (of_host ? !keyOf(symbol.name, device_only).empty() : !isOfRuntime(symbol.name)))
      suspects.emplace(symbol.name);
  }
  suspects.erase("");
  return suspects;
}

std::string whyNamesMayDiffer(std::span<const Symbol> symbols, bool of_host,
                              const cache::Preamble& preamble) {
  const Names variables = of_host ? namesOf(preamble.inline_device_variables()) : Names();
  for (const Symbol& symbol : symbols) {
    // Clang numbers these as it meets them, and a preamble changes when that is.
    if (symbol.name.find("$_") != kNone) return "a symbol has a type without a name";
    if (hasLambdaOfNamespace(symbol.name)) return "it has a lambda outside any function";
    if (!symbol.function && !symbol.undefined && !symbol.name.starts_with("_ZZ") &&
        !keyOf(symbol.name, variables).empty()) {
      return "the host uses the inline variable " + std::string(symbol.name);
    }
  }
  return "";
}

}  // namespace passmill::launcher
