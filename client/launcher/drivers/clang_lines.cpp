#include "client/launcher/drivers/clang_lines.h"

#include <algorithm>
#include <array>

namespace passmill::launcher {
namespace {

// Starts of flags with which the back end needs the source or the language, runs the user's code,
// or shares an output with the front end.
constexpr auto kUncuttable = std::to_array<std::string_view>({"-R",
                                                              "-opt-record-",
                                                              "-ftime-",
                                                              "-stats-file",
                                                              "-print-stats",
                                                              "-serialize-diagnostic-file",
                                                              "-diagnostic-log-file",
                                                              "-split-dwarf-",
                                                              "-stack-usage-file",
                                                              "-fsanitize",
                                                              "-fexperimental-sanitize",
                                                              "-fxray",
                                                              "-fprofile",
                                                              "-fmemory-profile",
                                                              "-fpseudo-probe",
                                                              "-fcoverage-mapping",
                                                              "-coverage-",
                                                              "-ftest-coverage",
                                                              "-flto",
                                                              "-ffat-lto",
                                                              "-fembed-",
                                                              "-fpass-plugin",
                                                              "-fplugin",
                                                              "-load",
                                                              "-add-plugin",
                                                              "-mlink-builtin-bitcode-postopt",
                                                              "-disable-llvm-passes",
                                                              "-disable-llvm-optzns",
                                                              "-emit-llvm",
                                                              "--hipstdpar",
                                                              "-exception-model",
                                                              "-mthread-model"});

// Flags of the front end whose value is the next word.
constexpr auto kFrontEndPairs = std::to_array<std::string_view>({"-o",
                                                                 "-x",
                                                                 "-I",
                                                                 "-D",
                                                                 "-U",
                                                                 "-F",
                                                                 "-include",
                                                                 "-include-pch",
                                                                 "-imacros",
                                                                 "-isystem",
                                                                 "-iquote",
                                                                 "-idirafter",
                                                                 "-iprefix",
                                                                 "-iwithprefix",
                                                                 "-iwithprefixbefore",
                                                                 "-isysroot",
                                                                 "-ivfsoverlay",
                                                                 "-c-isystem",
                                                                 "-cxx-isystem",
                                                                 "-objc-isystem",
                                                                 "-objcxx-isystem",
                                                                 "-internal-isystem",
                                                                 "-internal-externc-isystem",
                                                                 "-resource-dir",
                                                                 "-main-file-name",
                                                                 "-dependency-file",
                                                                 "-MT",
                                                                 "-header-include-file",
                                                                 "-mlink-builtin-bitcode",
                                                                 "-mlink-bitcode-file",
                                                                 "-dumpdir",
                                                                 "-fcuda-include-gpubinary",
                                                                 "-source-date-epoch"});
// Starts of its other flags that hold a path, or that differ where the code does not.
constexpr auto kFrontEndFlags = std::to_array<std::string_view>(
    {"-I", "-D", "-U", kUnitIdFlag, "-fdebug-compilation-dir=", "-fcoverage-compilation-dir=",
     "-fdebug-prefix-map=", "-fmacro-prefix-map=", "-fcoverage-prefix-map=",
     "-fmodules-cache-path=", "-fdepfile-entry=", "-sys-header-deps", "-MP", "-fcolor-diagnostics",
     "-fmessage-length="});

// The oldest x86-64 has no fused multiplication and addition.
bool mayFuse(const Command& compile) {
  return valueOf(compile, "-target-cpu") != "x86-64" || has(compile, "-target-feature");
}

}  // namespace

std::string unitIdWordOf(const Command& compile) {
  return wordStarting(compile, {&kUnitIdFlag, 1});
}

void setUnitIdWord(Command& compile, const std::string& word) {
  std::ranges::replace_if(
      compile, [](const std::string& old) { return old.starts_with(kUnitIdFlag); }, word);
}

bool contractsEverywhere(const Command& compile) {
  const auto last = std::find_if(compile.rbegin(), compile.rend(), [](const std::string& word) {
    return word.starts_with("-ffp-contract=");
  });
  return last == compile.rend() ? valueOf(compile, "-x") == "cuda" : *last == "-ffp-contract=fast";
}

bool canCut(const Command& compile) {
  if (!wordStarting(compile, kUncuttable).empty()) return false;
  if (!contractsEverywhere(compile)) return true;
  // Without optimization, two more starts of Clang cost more than the back end.
  constexpr auto kLevel = std::to_array<std::string_view>({"-O"});
  const bool optimizes = !wordStarting(compile, kLevel).empty() && !has(compile, "-O0");
  return has(compile, "-fcuda-is-device") ? optimizes : !mayFuse(compile);
}

Command frontEndOf(Command compile, const std::string& ir) {
  setValue(compile, "-o", ir);
  std::erase_if(compile,
                [](const std::string& word) { return word == "-emit-obj" || word == "-S"; });
  compile.insert(compile.begin() + 2,
                 {ir.ends_with(".ll") ? "-emit-llvm" : "-emit-llvm-bc", "-disable-llvm-passes"});
  // The order of a value's uses can change the code.
  if (!ir.ends_with(".ll")) compile.insert(compile.begin() + 2, "-emit-llvm-uselists");
  return compile;
}

Command backEndOf(const Command& compile, const std::string& ir, const std::string& output) {
  Command line;
  // The last word is the source.
  for (size_t at = 0; at + 1 < compile.size(); ++at) {
    const std::string& word = compile[at];
    if (word == "-mllvm") {
      line.insert(line.end(), {word, compile[++at]});
    } else if (std::ranges::count(kFrontEndPairs, word) > 0) {
      ++at;
    } else if (word.starts_with("-Werror")) {
      // Only the whole line knows whether a pragma silences a warning.
      if (word.starts_with("-Werror=")) line.push_back("-W" + word.substr(word.find('=') + 1));
    } else if (!startsWithAny(word, kFrontEndFlags)) {
      line.push_back(word);
    }
  }
  // Its warnings about loops do not name the function. This prints a record that does.
  line.insert(line.end(), {"-opt-record-file", "-", "-opt-record-passes", "transform-warning"});
  line.insert(line.end(), {"-o", output, "-x", "ir", ir});
  return line;
}

Command bitcodeWriterOf(const Command& compile, const std::string& ir, const std::string& bitcode) {
  return frontEndOf(backEndOf(compile, ir, bitcode), bitcode);
}

Command backEndWithLanguageOf(const Command& compile, const std::string& bitcode,
                              const std::string& output) {
  Command line = backEndOf(compile, bitcode, output);
  line.resize(line.size() - 3);
  // The empty source would become a compile unit of its own.
  std::erase_if(line,
                [](const std::string& word) { return word.starts_with("-debug-info-kind="); });
  // Even an empty HIP source defines a variable. The back end cannot tell the two languages apart.
  line.insert(line.end(), {"-mlink-bitcode-file", bitcode, "-x", "cuda", "/dev/null"});
  return line;
}

}  // namespace passmill::launcher
