#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace passmill::partition {

struct CallSite {
  std::string_view caller;
  // It starts with their opening parenthesis.
  std::string_view arguments;
};

// A function with callers in several parts, in the words of one of them.
struct Callee {
  // What stands between "call" and the arguments.
  std::string head = {};
  std::vector<std::string> parameters = {};
  std::string_view attributes;
  // In the whole module.
  std::span<const CallSite> calls;
};

// The IR of a function that stands in for the callers in other parts.
std::string standInFor(const Callee& callee, const std::string& name);

// The parameters or arguments in the parentheses that `text` starts with.
std::vector<std::string_view> itemsOf(std::string_view text);

}  // namespace passmill::partition
