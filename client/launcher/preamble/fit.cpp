#include "client/launcher/preamble/fit.h"

#include <absl/strings/match.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "client/launcher/preamble/declarations.h"
#include "client/launcher/preamble/lines.h"
#include "client/launcher/preamble/macros.h"
#include "client/launcher/preamble/survey.h"
#include "client/launcher/preamble/symbols.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUndoes = "it undoes a #pragma of the common headers";

using FileId = std::pair<dev_t, ino_t>;

FileId idOf(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? FileId(status.st_dev, status.st_ino) : FileId();
}

// Such a macro is defined before the headers in a plain compile, and after them in ours.
std::string mentionedGuard(const Prefix& prefix, const cache::Preamble& preamble) {
  if (prefix.guards.empty()) return "";
  const auto guardIn = [&](const std::string& text) {
    const auto found = std::ranges::find_if(
        prefix.guards, [&](const std::string& guard) { return mentions(text, guard); });
    return found == prefix.guards.end() ? "" : *found;
  };
  std::string guard = guardIn(prefix.text() + preamble.predefined());
  for (const std::string& header : preamble.headers()) {
    if (guard.empty()) guard = guardIn(readFile(header).value_or(prefix.guards.front()));
  }
  return guard;
}

// Clang tells of an unused private member once it has seen all the functions of its class, but only
// if it read the class too.
bool warnsOfPrivateMembers(const Command& front_end) {
  constexpr auto kGroups = std::to_array<std::string_view>(
      {"-Wall", "-Wmost", "-Wunused", "-Werror=all", "-Werror=most", "-Werror=unused"});
  return !has(front_end, "-Wno-unused-private-field") && !wordStarting(front_end, kGroups).empty();
}

// Whether the text has CLASS::function(, for one of these classes.
bool mayDefineMember(std::string_view text, const std::set<std::string_view>& classes) {
  for (size_t at = text.find("::"); at != std::string_view::npos; at = text.find("::", at + 2)) {
    const std::string_view before = text.substr(0, at);
    const std::string_view scope(
        std::find_if_not(before.rbegin(), before.rend(), isInIdentifier).base(), before.end());
    if (!classes.contains(scope)) continue;
    const std::string_view name = identifierAt(text.substr(at + 2));
    const size_t next = text.find_first_not_of(" \t\r\n", at + 2 + name.size());
    if (name.empty() || name == "operator" || (next < text.size() && text[next] == '('))
      return true;
  }
  return false;
}

std::string whyWarningIsLost(const std::string& text, const cache::Preamble& preamble,
                             const Command& front_end) {
  const auto isMentioned = [&](const std::string& name) { return mentions(text, name); };
  if (std::ranges::any_of(preamble.marked_macros(), isMentioned)) return " uses a deprecated macro";
  if (preamble.classes().empty() || !warnsOfPrivateMembers(front_end)) return "";
  return mayDefineMember(text, {preamble.classes().begin(), preamble.classes().end()}) ||
                 std::ranges::any_of(preamble.friends(), isMentioned)
             ? " completes a class of the common headers"
             : "";
}

// Clang keeps warnings about such a file to itself.
bool isOfSystem(const std::string& file, const Command& front_end) {
  const auto holdsIt = [&](const std::string& flag, const std::string& folder) {
    return flag.ends_with("system") && file.starts_with(folder + '/');
  };
  return std::ranges::adjacent_find(front_end, holdsIt) != front_end.end();
}

std::string whyNamesShow(const cache::Preamble& preamble, const Command& front_end,
                         const std::string& messages, std::string_view ir) {
  for (const std::string& header : preamble.headers()) {
    if (isRenamedByPrecompiling(header) &&
        absl::StrContains(messages, fs::path(header).filename().native())) {
      return "a message names " + header;
    }
  }
  // As __PRETTY_FUNCTION__ has them. A full path starts with a slash, unless it is mapped.
  constexpr std::array kTypes = {"(lambda at ", " struct at ", " class at ", " union at ",
                                 " enum at "};
  constexpr std::string_view kMap = "-fmacro-prefix-map=";
  const std::string start = wordStarting(front_end, {&kMap, 1}).empty() ? "/" : "";
  return std::ranges::any_of(kTypes,
                             [&](const char* type) { return mayHoldText(ir, type + start); })
             ? "the code may hold the name of a header"
             : "";
}

}  // namespace

std::string whyUnfit(const Prefix& prefix, const cache::Preamble& preamble,
                     const Command& front_end) {
  if (!prefix.skipped.empty() && preamble.undefines_guard())
    return "its first headers might be read again";
  std::map<FileId, std::string> open = {{idOf(front_end.back()), front_end.back()}};
  for (const Prefix::Entered& entered : prefix.entered) {
    if (!open.emplace(idOf(entered.path), entered.path).second)
      return entered.path + " includes itself";
  }
  for (const std::string& header : preamble.headers()) {
    const auto found = open.find(idOf(header));
    if (found != open.end()) return "the common headers include " + found->second;
  }
  const std::string guard = mentionedGuard(prefix, preamble);
  return guard.empty() ? "" : "the common headers mention " + guard;
}

std::string whyUntrusted(const Ready& ready, const Command& front_end, const StepResult& result,
                         std::string_view ir) {
  const cache::Preamble& preamble = ready.preamble;
  for (const Prefix::Entered& entered : ready.prefix.entered) {
    if (!result.trace.questions.contains(std::pair(Fact::QUESTION_CONTENTS, entered.path)))
      return "Clang did not read " + entered.path;
  }
  const std::string messages = result.messages.standard_output + result.messages.standard_error;
  if (messages.find(kPrefixFileName) != std::string::npos) return "a message is about the headers";

  const bool renamed = std::ranges::any_of(preamble.headers(), isRenamedByPrecompiling);
  const MacroNames pushed(preamble.pushed_macros().begin(), preamble.pushed_macros().end());
  const std::set<std::string_view> headers(preamble.headers().begin(), preamble.headers().end());
  int diagnostics = 0;
  for (const std::string& file : textFilesOf(result.trace)) {
    const std::string text = readFile(file).value_or("");
    // The stacks of these pragmas are empty after a preamble.
    if (mayPop(text, pushed)) return kUndoes;
    const int pushes = countOf("diagnostic push", text) - countOf("diagnostic pop", text);
    // Clang opens one of the headers to read it again, or only to see that it need not.
    diagnostics += headers.contains(file) ? std::min(pushes, 0) : pushes;
    if (headers.contains(file)) continue;
    if (renamed && asksForFileNames(text)) return file + " asks for the names of files";
    if (!isOfSystem(file, front_end)) {
      if (const std::string why = whyWarningIsLost(text, preamble, front_end); !why.empty())
        return file + why;
    }
  }
  if (absl::StrContains(messages, "could not pop") ||
      (diagnostics < 0 && preamble.pushes_diagnostics())) {
    return kUndoes;
  }
  return renamed ? whyNamesShow(preamble, front_end, messages, ir) : "";
}

std::vector<std::string> filesAfter(const cache::Preamble& preamble, const Trace& trace) {
  std::vector<std::string> files = textFilesOf(trace);
  const std::set<std::string_view> headers(preamble.headers().begin(), preamble.headers().end());
  std::erase_if(files, [&](const std::string& file) { return headers.contains(file); });
  return files;
}

void forgetPrefixFile(Trace& trace) {
  absl::erase_if(trace.questions, [](const auto& question) {
    const auto& [kind, path] = question;
    return path.ends_with(kPrefixFileName) ||
           (kind == Fact::QUESTION_KIND &&
            path.find('/' + std::string(kWorkFolderPrefix)) != std::string::npos);
  });
}

}  // namespace passmill::launcher
