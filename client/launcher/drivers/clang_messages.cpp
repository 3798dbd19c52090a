#include "client/launcher/drivers/clang_messages.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <memory>

#include "support/files.h"
#include "support/lines.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

bool isInName(char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_'; }

// Without the bracketed text at its end.
std::string_view withoutLast(std::string_view text, char open, char close) {
  int depth = 0;
  for (size_t end = text.size(); text.ends_with(close) && end > 0; --end) {
    depth += static_cast<int>(text[end - 1] == close) - static_cast<int>(text[end - 1] == open);
    if (depth == 0) return text.substr(0, end - 1);
  }
  return text;
}

// The name in the function's definition: "scale" for ns::scale<float>(int). Empty if it has none.
std::string nameOf(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  // A name outside any scope, whatever types follow that the demangler may not know.
  const std::string_view rest = std::string_view(symbol).substr(symbol.starts_with("_ZL") ? 3 : 2);
  size_t length = 0;
  if (const auto [end, error] = std::from_chars(rest.begin(), rest.end(), length); length > 0) {
    return std::string(std::string_view(end, rest.end()).substr(0, length));
  }
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  const std::string_view head =
      withoutLast(withoutLast(full ? full.get() : "", '(', ')'), '<', '>');
  if (!full || !std::string_view(full.get()).ends_with(')') || head.find("operator") != kNone)
    return "";
  return {std::find_if_not(head.rbegin(), head.rend(), isInName).base(), head.end()};
}

// From each place where a pragma changes it, whether the warning is ignored.
std::map<size_t, bool> ignoredFrom(std::string_view text) {
  constexpr std::string_view kPragma = "\n#pragma ";
  std::map<size_t, bool> changes = {{0, false}};
  std::vector<bool> pushed;
  for (size_t at = text.find(kPragma); at != kNone; at = text.find(kPragma, at + 1)) {
    const std::vector<std::string> words =
        absl::StrSplit(std::string(text.substr(at + 1, text.find('\n', at + 1) - at - 1)), ' ');
    if (words.size() < 4 || words[2] != "diagnostic") continue;
    bool ignored = changes.rbegin()->second;
    if (words[3] == "push") {
      pushed.push_back(ignored);
    } else if (words[3] == "pop" && !pushed.empty()) {
      ignored = pushed.back();
      pushed.pop_back();
    } else if (words.back() == "\"-Wpass-failed\"" || words.back() == "\"-Weverything\"") {
      ignored = words[3] == "ignored";
    }
    changes[at] = ignored;
  }
  return changes;
}

// Of the text after a name. In doubt it is true.
bool mayBeDefinition(std::string_view after) {
  const size_t next = after.find_first_not_of(" \t\n");
  if (next == kNone || std::string_view("(<[#").find(after[next]) == kNone) return false;
  int depth = 0;
  for (const char c : after.substr(next)) {
    depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if (depth < 0 || (depth == 0 && c == ';')) return false;
    if (c == '{' || c == '"' || c == '\'') break;
  }
  return true;
}

struct Logs {
  bool silent = true;
  bool only_failed_passes = true;
  // In which they failed.
  std::set<std::string> symbols;
};

// The back end's standard output has a record of each failed pass, in YAML.
Logs readLogs(const std::vector<std::string>& files) {
  constexpr absl::string_view kFunction = "Function: ";
  Logs logs;
  for (const std::string& file : files) {
    const std::string records = readFile(file + kLogOfOutput).value_or("");
    const std::string messages = readFile(file).value_or("?");
    const bool only_records = records.empty() || records.starts_with("--- !Failure");
    logs.silent &= messages.empty() && only_records;
    logs.only_failed_passes &= only_records && (messages.empty() || !records.empty());
    for (const absl::string_view line : absl::StrSplit(messages, '\n', absl::SkipEmpty())) {
      logs.only_failed_passes &= absl::StrContains(line, "the requested transformation") ||
                                 absl::StrContains(line, " generated");
    }
    for (const absl::string_view line : absl::StrSplit(records, '\n')) {
      if (!absl::StartsWith(line, kFunction)) continue;
      logs.symbols.emplace(unquoted(trimmed(std::string(line.substr(kFunction.size())))));
    }
  }
  return logs;
}

Step variantOf(const Step& whole, const std::string& action) {
  Step step = whole;
  std::ranges::replace_if(
      step.command, [](const std::string& word) { return word == "-emit-obj" || word == "-S"; },
      action);
  return step;
}

Steps stepsFor(const Logs& logs, const Step& whole) {
  if (logs.silent) return {};
  if (!logs.only_failed_passes) return {whole};
  const std::string text = valueOf(whole.command, "-o") + ".ii";
  Step pragmas = variantOf(whole, "-E");
  pragmas.name = "pragmas";
  pragmas.overrules = pragmas.speaks_for_driver = false;
  pragmas.outputs = {text};
  pragmas.log = text + ".log";
  setValue(pragmas.command, "-o", text);
  const auto decide = [=]() -> absl::StatusOr<Steps> {
    if (ignoresFailedPasses(readFile(text).value_or(""), logs.symbols)) return Steps();
    // These warnings are the optimizer's, so no code need be generated.
    return Steps{variantOf(whole, "-emit-llvm-only")};
  };
  return {pragmas, {.action = decide, .inputs = {text}}};
}

}  // namespace

bool ignoresFailedPasses(std::string_view preprocessed, const std::set<std::string>& symbols) {
  const std::map<size_t, bool> ignored = ignoredFrom(preprocessed);
  std::set<std::string> names;
  for (const std::string& symbol : symbols) names.insert(nameOf(symbol));
  const auto isSilenced = [&](const std::string& name) {
    bool defined = false;
    for (size_t at = preprocessed.find(name); at != kNone; at = preprocessed.find(name, at + 1)) {
      if ((at > 0 && isInName(preprocessed[at - 1])) ||
          !mayBeDefinition(preprocessed.substr(at + name.size()))) {
        continue;
      }
      if (!std::prev(ignored.upper_bound(at))->second) return false;
      defined = true;
    }
    return defined;
  };
  return !names.empty() && !names.contains("") && std::ranges::all_of(names, isSilenced);
}

Step wordWarnings(const Command& compile, const std::string& target, std::vector<std::string> logs,
                  bool always) {
  Step whole{.name = "messages",
             .target = target,
             .command = compile,
             .overrules = true,
             .speaks_for_driver = true};
  setValue(whole.command, "-o", logs.front() + ".unused");
  // The front end has written it.
  setValue(whole.command, "-dependency-file", logs.front() + ".d");
  const auto action = [logs, whole, always]() -> absl::StatusOr<Steps> {
    return always ? Steps{whole} : stepsFor(readLogs(logs), whole);
  };
  return {.action = action, .inputs = std::move(logs)};
}

}  // namespace passmill::launcher
