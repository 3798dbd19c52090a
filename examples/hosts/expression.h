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
};

class Expression {
 public:
  Expression(std::string_view text, const std::vector<Argument>& arguments)
      : rest_(text), arguments_(arguments) {}

  int64_t evaluate() {
    const std::string name = word();
    if (name.starts_with("arg")) return std::stoll(argument(name).text);
    if (std::isalpha(name.at(0)) == 0) return std::stoll(name);
    if (name == "dim" || name == "stride" || name == "offset") return ofBuffer(name);

    const int64_t a = evaluate();
    const int64_t b = evaluate();
    if (name == "add") return a + b;
    if (name == "sub") return a - b;
    if (name == "mul") return a * b;
    if (name == "min") return std::min(a, b);
    if (name == "max") return std::max(a, b);
    if (b == 0) throw std::runtime_error("the launch plan divides by 0");
    const bool inexact = a % b != 0;
    const int64_t floor = (a / b) - (inexact && (a < 0) != (b < 0) ? 1 : 0);
    if (name == "div") return a / b;
    if (name == "rem") return a % b;
    if (name == "floordiv") return floor;
    if (name == "ceildiv") return floor + (inexact ? 1 : 0);
    if (name == "mod") return a - (floor * b);
    throw std::runtime_error("the launch plan has an unknown operator, " + name);
  }

 private:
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
