#include "client/launcher/preamble/lines.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>

#include "client/launcher/drivers/clang_lines.h"

namespace passmill::launcher {
namespace {

// What a precompiled header loses is known from the sources of these two.
constexpr int kOldestClang = 19;
constexpr int kNewestClang = 22;

// Starts of flags that show which files are read, change how, or have state that is not saved.
constexpr auto kRulingOut = std::to_array<std::string_view>(
    {"-include-pch", "-chain-include", "-pch-", "-fpch-", "-fmodule", "-fimplicit-module",
     "-imacros", "-ivfsoverlay", "-vfsoverlay", "-remap-file", "-working-directory", "-I-", "-F",
     "-H", "--show-includes", "-header-include", "-dependency-dot", "-module-dependency", "-MG",
     "-MV", "-fdepfile-entry", "-fcanonical-system-headers", "-canonical-system-headers",
     "-ftrigraphs", "-fms-", "-fopenmp", "-fsycl", "-foffload-implicit-host-device-templates",
     "-fgpu-defer-diag", "-fdelayed-template-parsing", "-femit-all-decls", "-fkeep-",
     "-fmax-tokens", "-Wunused-macros", "-Weverything", "-Wsystem-headers", "-verify",
     "-fdiagnostics-format", "-fdiagnostics-absolute-paths", "-debug-info-macro", "-gembed-source",
     // These lose every using-declaration of the headers.
     "-debug-info-kind=constructor", "-debug-info-kind=limited", "-debug-info-kind=standalone",
     "-debug-info-kind=unused-types"});

// Flags with a value that names the source or its outputs.
constexpr auto kOwnPairs = std::to_array<std::string_view>(
    {"-o", "-main-file-name", "-dependency-file", "-MT", "-fcuda-include-gpubinary", "-dumpdir"});

void erasePair(Command& line, std::string_view flag) {
  for (auto at = std::ranges::find(line, flag); at < line.end() - 1;
       at = std::ranges::find(line, flag))
    line.erase(at, at + 2);
}

}  // namespace

std::string whyNoPreamble(const Command& front_end) {
  const std::string version = std::filesystem::path(valueOf(front_end, "-resource-dir")).filename();
  int major = 0;
  if (!absl::SimpleAtoi(version.substr(0, version.find('.')), &major) || major < kOldestClang ||
      major > kNewestClang) {
    return "it is not known to be safe with this version of Clang";
  }
  Command words = front_end;
  // The driver passes these to every compile of C++20. They matter only to code that imports.
  std::erase_if(words, [](const std::string& word) {
    return word == "-fmodules-reduced-bmi" || word.starts_with("-fmodules-cache-path=");
  });
  std::string flag = wordStarting(words, kRulingOut);
  constexpr auto kStreams = std::to_array<std::string_view>({"-", "/dev/", "/proc/"});
  if (const std::string rules = valueOf(words, "-dependency-file"); startsWithAny(rules, kStreams))
    flag = "-MF " + rules;
  return flag.empty() ? "" : "the command has " + flag;
}

Command sharedWordsOf(const Command& front_end) {
  Command words(front_end.begin(), front_end.end() - 1);
  for (const std::string_view flag : kOwnPairs) erasePair(words, flag);
  std::erase_if(words, [](const std::string& word) { return word.starts_with(kUnitIdFlag); });
  return words;
}

Command lineFor(Command front_end, const std::string& source, const std::string& output) {
  front_end.back() = source;
  setValue(front_end, "-o", output);
  erasePair(front_end, "-dependency-file");
  return front_end;
}

Command withAction(Command front_end, const Command& flags) {
  std::erase_if(front_end, [](const std::string& word) { return word.starts_with("-emit-llvm"); });
  return withFlags(std::move(front_end), flags);
}

Command withFlags(Command line, const Command& flags) {
  line.insert(line.begin() + 2, flags.begin(), flags.end());
  return line;
}

Command withDependencyFile(Command line, const std::string& file) {
  erasePair(line, "-dependency-file");
  std::erase(line, "-MP");
  if (!has(line, "-MT")) line = withFlags(std::move(line), {"-MT", "target"});
  return withFlags(std::move(line), {"-dependency-file", file});
}

}  // namespace passmill::launcher
