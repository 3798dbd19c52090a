#include "client/launcher/preamble/survey.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "client/launcher/preamble/declarations.h"
#include "client/launcher/preamble/directives.h"
#include "client/launcher/preamble/lines.h"
#include "support/lines.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

// Starts of pragmas that act on one statement, that a precompiled header keeps, or that Clang
// ignores.
constexpr auto kKeptPragmas = std::to_array<std::string_view>({"unroll",
                                                               "nounroll",
                                                               "clang loop",
                                                               "GCC unroll",
                                                               "GCC nounroll",
                                                               "GCC ivdep",
                                                               "pack",
                                                               "STDC ",
                                                               "clang fp",
                                                               "float_control",
                                                               "clang attribute",
                                                               "GCC poison",
                                                               "GCC push_options",
                                                               "GCC pop_options",
                                                               "GCC target",
                                                               "GCC optimize",
                                                               "nv_",
                                                               "diag_",
                                                               "hd_warning_disable",
                                                               "region",
                                                               "endregion",
                                                               "warning",
                                                               "omp "});
// These must be undone before the end.
constexpr auto kStackPragmas = std::to_array<std::string_view>(
    {"GCC diagnostic ", "clang diagnostic ", "GCC visibility ", "clang force_cuda_host_device "});

bool mayBeGuard(std::string_view definition) {
  const std::string_view value = trimmed(definition.substr(identifierAt(definition).size()));
  return value.empty() || value == "1";
}

class Surveyor {
 public:
  Surveyor(std::string_view ours, std::string_view conditions)
      : ours_(ours), conditions_(conditions) {}

  absl::Status read(std::string_view text) {
    absl::Status status;
    while (!text.empty() && status.ok()) {
      text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
      if (text.starts_with('#')) {
        status = readDirective(takeLine(text));
      } else if (!second_pass_ && text.starts_with(kSecondPass)) {
        second_pass_ = true;
        text.remove_prefix(kSecondPass.size());
      } else if (second_pass_ && !text.empty()) {
        status = notGuarded();
      } else {
        declarations_.readLine(text, in_system_header_);
      }
    }
    return status;
  }

  absl::StatusOr<cache::Preamble> sumUp() && {
    for (const auto& [name, definition] : redefined_) {
      if (macros_[name] != definition)
        return refusal("reading the headers again changes the macro " + std::string(name));
    }
    for (const auto& [pragma, depth] : stacks_) {
      // HIP's own headers do this.
      if (pragma == "diagnostic " && depth > 0) {
        preamble_.set_pushes_diagnostics(true);
        continue;
      }
      if (depth != 0) return refusal("the headers leave a #pragma open: " + std::string(pragma));
    }
    preamble_.set_undefines_guard(
        std::ranges::any_of(guards_, [&](std::string_view name) { return macros_[name].empty(); }));
    const Findings& findings = declarations_.finish();
    if (findings.lambda_in_namespace) return refusal("a header has a lambda outside any function");
    if (!findings.lasting_attribute.empty())
      return refusal("a header has the attribute " + std::string(findings.lasting_attribute));
    if (!findings.asks_for_file_name.empty() &&
        std::ranges::any_of(headers_, isRenamedByPrecompiling)) {
      return refusal(std::string(findings.asks_for_file_name) +
                     " would see full paths for relative ones");
    }
    const auto fill = [](auto& list, const auto& names) {
      for (const std::string_view name : names) {
        if (!name.empty()) list.Add(std::string(name));
      }
    };
    Findings::Names device_only;
    std::ranges::set_difference(findings.for_device, findings.for_host,
                                std::inserter(device_only, device_only.end()));
    fill(*preamble_.mutable_device_only(), device_only);
    fill(*preamble_.mutable_headers(), headers_);
    fill(*preamble_.mutable_inline_device_variables(), findings.inline_device_variables);
    fill(*preamble_.mutable_two_sided(), findings.two_sided);
    fill(*preamble_.mutable_classes(), findings.classes_with_private_members);
    fill(*preamble_.mutable_friends(), findings.friends);
    return std::move(preamble_);
  }

 private:
  [[nodiscard]] absl::Status notGuarded() const { return refusal(file_ + " has no include guard"); }

  absl::Status readDirective(std::string_view line) {
    const size_t space = std::min(line.find(' '), line.size() - 1);
    const std::string_view rest = line.substr(space + 1);
    if (line.starts_with("#pragma")) return second_pass_ ? notGuarded() : readPragma(rest);
    if (line.starts_with("#define ") || line.starts_with("#undef ")) {
      if (line[1] == 'd' && !past_own_headers_ && mayBeGuard(rest))
        guards_.insert(identifierAt(rest));
      // In a condition of the prefix, it would look beside the wrong file.
      if (rest.find("__has_include") != kNone && mentions(conditions_, identifierAt(rest)))
        return refusal(std::string(identifierAt(rest)) + " looks for a header");
      if (line[1] == 'u' && !past_own_headers_) guards_.erase(identifierAt(rest));
      (second_pass_ ? redefined_ : macros_)[identifierAt(rest)] = line[1] == 'd' ? rest : "";
      if (file_.starts_with('<')) preamble_.mutable_predefined()->append(line) += '\n';
      return absl::OkStatus();
    }
    // # 12 "name" 1 3
    const size_t open = line.find('"');
    const size_t close = line.rfind('"');
    if (space != 1 || open == close ||
        !absl::CUnescape(std::string(line.substr(open + 1, close - open - 1)), &file_)) {
      return refusal("the headers have " + std::string(line));
    }
    const std::string_view flags = line.substr(close);
    in_system_header_ = flags.find('3') != kNone;
    // The first of ours that is entered is the mark before the first item.
    past_own_headers_ |= flags.find('1') != kNone && file_.starts_with(ours_);
    if (file_.starts_with('<') || file_.starts_with(ours_) || file_.ends_with(kPrefixFileName))
      return absl::OkStatus();
    if (flags.find('1') != kNone) headers_.insert(file_);
    return headers_.contains(file_) ? absl::OkStatus() : refusal("a #line names " + file_);
  }

  absl::Status readPragma(std::string_view pragma) {
    const auto* stack = std::ranges::find_if(
        kStackPragmas, [&](std::string_view start) { return pragma.starts_with(start); });
    // Within it, any function may be for both sides.
    const bool hides_sides = !in_system_header_ && pragma.starts_with(kStackPragmas.back());
    // The preprocessor holds a part of that one's state.
    const bool kept = startsWithAny(pragma, kKeptPragmas) && !mentions(pragma, "eval_method");
    if (stack == kStackPragmas.end() ? !kept : hides_sides)
      return refusal(file_ + " has #pragma " + std::string(pragma));
    if (stack == kStackPragmas.end()) return absl::OkStatus();
    const std::string_view verb = identifierAt(pragma.substr(stack->size()));
    stacks_[stack->substr(stack->find(' ') + 1)] +=
        static_cast<int>(verb == "push" || verb == "begin") -
        static_cast<int>(verb == "pop" || verb == "end");
    return absl::OkStatus();
  }

  std::string_view ours_;
  std::string_view conditions_;
  cache::Preamble preamble_;
  DeclarationReader declarations_;
  std::set<std::string> headers_;
  // By their names. An undefined one is empty.
  std::unordered_map<std::string_view, std::string_view> macros_;
  std::unordered_map<std::string_view, std::string_view> redefined_;
  std::map<std::string_view, int> stacks_;
  // Of the compiler's own headers.
  std::set<std::string_view> guards_;
  bool past_own_headers_ = false;
  std::string file_;
  bool in_system_header_ = false;
  bool second_pass_ = false;
};

}  // namespace

absl::StatusOr<cache::Preamble> survey(std::string_view preprocessed, std::string_view ours,
                                       std::string_view prefix) {
  std::string conditions;
  while (!prefix.empty()) {
    const std::string_view line = takeLine(prefix);
    if (line.starts_with("#if") || line.starts_with("#elif")) conditions.append(line) += '\n';
  }
  Surveyor surveyor(ours, conditions);
  if (absl::Status status = surveyor.read(preprocessed); !status.ok()) return status;
  return std::move(surveyor).sumUp();
}

bool mentions(std::string_view text, std::string_view name) {
  for (size_t at = text.find(name); at != kNone && !name.empty(); at = text.find(name, at + 1)) {
    if ((at == 0 || !isInIdentifier(text[at - 1])) && identifierAt(text.substr(at)) == name)
      return true;
  }
  return false;
}

int countOf(std::string_view word, std::string_view text) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1))
    ++count;
  return count;
}

bool isRenamedByPrecompiling(std::string_view header) {
  return !header.starts_with('/') || header.find("/./") != kNone || header.find("//") != kNone;
}

}  // namespace passmill::launcher
