// The optimizer fits an internal function to its callers: it inlines a last call whatever the size,
// and folds in what holds for the arguments of all calls. A stand-in is one more call, in a kind of
// definition that LLVM drops once the inliner has run:
//
//   define available_externally void @__passmill_caller0(float %0, i32 %1) noinline optnone {
//     call float @helper(float %0, i32 32) noinline
//     ret void
//   }
//
// For each argument, it passes one of these:
//  - the constant, if all calls in the module pass the same one;
//  - no value at all, for an integer that only the instantiations of one template compute. The
//    range that the optimizer finds for it in this part is the best guess at that in the others.
//    Such an argument is the result of a function that never returns;
//  - otherwise an unknown value.
#include "partition/stand_in.h"

#include <algorithm>
#include <set>

#include "partition/ir_module.h"
#include "partition/mangled_name.h"

namespace passmill::partition {
namespace {

// What the calls pass for one parameter.
struct Passed {
  // At most two of them.
  std::set<std::string_view> constants;
  bool computed = false;
};

std::vector<Passed> passedTo(const Callee& callee) {
  std::vector<Passed> all(callee.parameters.size());
  for (const CallSite& call : callee.calls) {
    const std::vector<std::string_view> arguments = itemsOf(call.arguments);
    for (size_t index = 0; index < std::min(all.size(), arguments.size()); ++index) {
      const std::string_view argument = arguments[index];
      if (argument.find_first_of("%@") != std::string_view::npos) {
        all[index].computed = true;
      } else if (all[index].constants.size() < 2) {
        all[index].constants.insert(argument);
      }
    }
  }
  return all;
}

}  // namespace

std::string standInFor(const Callee& callee, const std::string& name) {
  const bool one_template = std::ranges::all_of(callee.calls, [&](const CallSite& call) {
    return templateOf(call.caller) == templateOf(callee.calls.front().caller);
  });
  const std::vector<Passed> passed = passedTo(callee);
  std::string text;
  std::string parameters;
  std::string body;
  std::string arguments;
  for (size_t index = 0; index < passed.size(); ++index) {
    std::string parameter = callee.parameters[index];
    constexpr std::string_view kReturned = " returned ";
    if (const size_t at = parameter.find(kReturned); at != std::string::npos)
      parameter.replace(at, kReturned.size(), " ");
    const std::string type = parameter.substr(0, parameter.find(' '));
    const auto& [constants, computed] = passed[index];

    std::string argument = parameter;
    if (!computed && constants.size() == 1) {
      argument = *constants.begin();
    } else if (one_template && constants.size() < 2 && type.starts_with('i')) {
      const std::string nothing = name + "." + std::to_string(index);
      text.append("define internal ").append(type).append(" @").append(nothing);
      text += "() noinline optnone {\n  unreachable\n}\n";
      body.append("  %").append(nothing).append(" = call ").append(type);
      body.append(" @").append(nothing) += "()\n";
      argument.assign(type).append(" %") += nothing;
    }
    parameters.append(index > 0 ? ", " : "") += parameter;
    arguments.append(index > 0 ? ", " : "") += argument;
  }

  // Arguments are promoted only between functions for the same chip, which the strings name.
  std::string_view strings = callee.attributes.substr(0, callee.attributes.rfind('"') + 1);
  strings.remove_prefix(std::min(strings.find('"'), strings.size()));
  return text + "define available_externally void @" + name + "(" + parameters +
         ") noinline optnone nounwind convergent " + std::string(strings) + " {\n" + body +
         "  call " + callee.head + "(" + arguments + ") noinline\n  ret void\n}\n";
}

std::vector<std::string_view> itemsOf(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 1;
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') at += std::max<size_t>(nameLength(text.substr(at)), 1) - 1;
    if (c == '(' || c == '[' || c == '{' || c == '<') ++depth;
    if (c == ')' || c == ']' || c == '}' || c == '>') --depth;
    if (depth > 1 || (depth == 1 && c != ',')) continue;
    if (at > start) items.push_back(text.substr(start, at - start));
    if (depth == 0) break;
    start = at + 2;
  }
  return items;
}

}  // namespace passmill::partition
