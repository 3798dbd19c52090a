#include "support/quantities.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <cmath>
#include <map>
#include <regex>
#include <string>

namespace passmill {
namespace {

struct Quantity {
  double number = 0;
  // It was written with neither a point nor an exponent.
  bool whole = false;
  // Its point could as well be what groups thousands in much of the world.
  bool ambiguous = false;
  // In lower case.
  std::string unit;
};

std::optional<Quantity> parseQuantity(std::string_view typed) {
  // The matcher recurses for each character.
  constexpr size_t kMaxBytes = 100;
  static const std::regex form(
      R"(\s*\+?([1-9]\d{0,2}(?:[,_ ]\d{3})+|\d*)(\.\d*)?(e[+-]?\d+)?\s*([a-z%]*)\s*)");
  const std::string text = absl::AsciiStrToLower(absl::StrReplaceAll(
      std::string(typed.substr(0, typed.find('#'))), {{"\u00A0", " "}, {"\u202F", " "}}));
  std::smatch parts;
  if (text.size() > kMaxBytes || !std::regex_match(text, parts, form)) return std::nullopt;
  const std::string digits = absl::StrReplaceAll(parts.str(1), {{",", ""}, {"_", ""}, {" ", ""}});
  Quantity quantity{.whole = !parts[2].matched && !parts[3].matched, .unit = parts[4]};
  if (!absl::SimpleAtod(digits + parts.str(2) + parts.str(3), &quantity.number) ||
      !std::isfinite(quantity.number)) {
    return std::nullopt;
  }
  quantity.ambiguous = parts.length(2) == 4 && quantity.number >= 1 && quantity.number < 1000;
  return quantity;
}

std::optional<uint64_t> toInteger(double number) {
  if (number >= 0x1p63) return std::nullopt;
  return static_cast<uint64_t>(number);
}

std::optional<double> inUnits(std::string_view text, const std::map<std::string, double>& units) {
  const std::optional<Quantity> quantity = parseQuantity(text);
  if (!quantity || !units.contains(quantity->unit)) return std::nullopt;
  return quantity->number * units.at(quantity->unit);
}

}  // namespace

std::optional<uint64_t> parseCount(std::string_view text) {
  const std::optional<Quantity> count = parseQuantity(text);
  if (!count || !count->whole || !count->unit.empty()) return std::nullopt;
  return toInteger(count->number);
}

std::optional<uint64_t> parseSize(std::string_view text) {
  const std::optional<Quantity> size = parseQuantity(text);
  if (!size || size->ambiguous) return std::nullopt;
  const std::string& unit = size->unit;
  if (unit.empty() || unit == "b" || unit == "bytes") {
    return size->whole ? toInteger(size->number) : std::nullopt;
  }
  const size_t power = std::string_view("kmgtpe").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos ||
      !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return toInteger(std::ldexp(size->number, 10 * static_cast<int>(power + 1)));
}

std::optional<double> parseSeconds(std::string_view text) {
  static const std::map<std::string, double> units = {
      {"", 1},         {"ms", 1e-3}, {"s", 1},       {"sec", 1},      {"second", 1}, {"seconds", 1},
      {"m", 60},       {"min", 60},  {"minute", 60}, {"minutes", 60}, {"h", 3600},   {"hour", 3600},
      {"hours", 3600}, {"d", 86400}, {"day", 86400}, {"days", 86400}};
  return inUnits(text, units);
}

std::optional<double> parseWholeSeconds(std::string_view text) {
  const std::optional<Quantity> typed = parseQuantity(text);
  const std::optional<double> seconds = parseSeconds(text);
  if (!typed || typed->ambiguous || !seconds) return std::nullopt;
  const double whole = std::round(*seconds);
  return std::abs(*seconds - whole) < 1e-6 ? std::optional(whole) : std::nullopt;
}

std::optional<double> parseShare(std::string_view text) {
  return inUnits(text, {{"", 1}, {"%", 0.01}});
}

}  // namespace passmill
