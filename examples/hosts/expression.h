// The expressions of a launch plan. compiler.proto has their grammar.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// One argument of a call. A buffer here is contiguous.
struct Argument {
  std::string text;
  std::vector<int64_t> shape;
  uint64_t buffer = 0;
  // Of an integer.
  int bits = 64;
};

class Expression {
 public:
  Expression(std::string_view text, const std::vector<Argument>& arguments)
      : rest_(text), arguments_(arguments) {}

  int64_t evaluate() {
    const std::string name = word();
    if (name.starts_with("arg")) return valueOf(argument(name));
    if (std::isalpha(name.at(0)) == 0) return std::stoll(name);
    if (name == "dim" || name == "stride" || name == "offset") return ofBuffer(name);

    const int64_t a = evaluate();
    const int64_t b = evaluate();
    if (name == "add") return wrapped(a, b, std::plus());
    if (name == "sub") return wrapped(a, b, std::minus());
    if (name == "mul") return wrapped(a, b, std::multiplies());
    if (name == "min") return std::min(a, b);
    if (name == "max") return std::max(a, b);
    if (b == 0) throw std::runtime_error("the launch plan divides by 0");
    // The one quotient that can overflow.
    if (b == -1) return name == "rem" || name == "mod" ? 0 : wrapped(0, a, std::minus());
    const bool inexact = a % b != 0;
    const int64_t floor = (a / b) - (inexact && (a < 0) != (b < 0) ? 1 : 0);
    if (name == "div") return a / b;
    if (name == "rem") return a % b;
    if (name == "floordiv") return floor;
    if (name == "ceildiv") return floor + (inexact ? 1 : 0);
    if (name == "mod") return (a % b) + (floor == a / b ? 0 : b);
    throw std::runtime_error("the launch plan has an unknown operator, " + name);
  }

 private:
  static int64_t wrapped(int64_t a, int64_t b, auto operation) {
    return static_cast<int64_t>(operation(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  }

  // However it is written, an integer counts as signed, and an i1 as 0 or 1.
  static int64_t valueOf(const Argument& argument) {
    const uint64_t bits = std::stoull(argument.text);
    const int unused = 64 - std::min(argument.bits, 64);
    return argument.bits == 1 ? static_cast<int64_t>(bits & 1)
                              : static_cast<int64_t>(bits << unused) >> unused;
  }

  // Each operator has a fixed number of operands, so the punctuation says nothing.
  std::string word() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of("(),"), rest_.size()));
    const std::string_view taken = rest_.substr(0, rest_.find_first_of("(),"));
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  const Argument& argument(const std::string& name) {
    return arguments_.at(std::stoul(name.substr(3)));
  }

  int64_t ofBuffer(const std::string& property) {
    const std::vector<int64_t>& shape = argument(word()).shape;
    if (property == "offset") return 0;
    const auto dimension = shape.begin() + std::stol(word());
    if (property == "dim") return *dimension;
    return std::accumulate(dimension + 1, shape.end(), int64_t{1}, std::multiplies());
  }

  std::string_view rest_;
  const std::vector<Argument>& arguments_;
};
