// Which command lines are portable. The tools have thousands of options, and each version and fork
// adds more, so an unknown one passes. An argument is judged in this order:
//
//   1. A known option whose value is one of the call's files, or is only text, passes.
//   2. No other may hold a path, a response file, or what looks like a file's name.
//   3. An option is refused by the words of its name: -mllvm -info-output-file has "file".
//
// What gets past this finds nothing in the empty folder, and on the service meets the sandbox.
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <climits>

#include "support/text.h"
#include "toolchain/tool.h"

namespace passmill::toolchain {
namespace {

using Names = std::vector<std::string_view>;

// Options are named without their dashes.
struct Rules {
  // One of these must be there. Their values are files too.
  Names outputs;
  Names with_file = {};
  // The tool copies the value and never opens it. The first kind may be a path.
  Names with_path_as_text = {};
  Names with_name_as_text = {};
  // Harmless, whatever words they have.
  Names harmless = {};
  // The result would hold the working folder, or lines of the source.
  Names tied_to_folder = {};
  Names refused = {};
  Names refused_words = {};
};

// For all three tools, which have LLVM's options or ones like them. Timers vary from run to run.
const Names kRefusedWords = {
    "abilist",    "allowlist", "blacklist", "channel",   "dir",       "directory", "dot",
    "dotcfg",     "dump",      "exec",      "export",    "file",      "filename",  "files",
    "ignorelist", "jobserver", "jscop",     "list",      "output",    "path",      "paths",
    "plugin",     "profile",   "replay",    "stats",     "summaries", "summary",   "temps",
    "timing",     "view",      "viewbfi",   "whitelist", "workload"};
const Names kRefused = {"load",
                        "time-passes",
                        "time-passes-per-run",
                        "print-changed",
                        "track-memory",
                        "lto-aix-system-assembler",
                        "codegen-data-generate"};

const Rules kCiccRules = {
    .outputs = {"o"},
    .with_file = {"module_id_file_name", "gen_c_file_name", "stub_file_name",
                  "gen_device_file_name", "tile_bc_file_name"},
    .with_path_as_text = {"orig_src_file_name", "orig_src_path_name"},
    .with_name_as_text = {"include_file_name"},
    .harmless = {"gen_module_id_file", "no_host_device_initializer_list"},
    // NVVM IR, for link-time optimization or for OptiX, has the working folder in it.
    .tied_to_folder = {"olto", "lto", "gen-lto", "gen-lto-and-llc", "gen-opt-lto", "emit-optix-ir",
                       "g", "device-debug", "debug-compile", "generate-line-info", "show-src",
                       "nvptx-emit-src"},
    .refused = {"keep", "config", "L", "X"},
    .refused_words = {"bindir", "coverage", "covinfo", "dependencies", "include", "library", "map",
                      "pch", "preinclude", "proffile", "profgen", "profinfo", "profuse", "trace",
                      "xref"}};

const Rules kPtxasRules = {.outputs = {"o", "output-file"},
                           .refused = {"optf"},
                           .refused_words = {"controls", "knob", "knobs", "trace"}};

const Rules kClangRules = {
    .outputs = {"o"},
    .with_file = {"mlink-builtin-bitcode", "mlink-bitcode-file"},
    .with_name_as_text = {"main-file-name", "fdebug-compilation-dir", "fcoverage-compilation-dir"},
    .harmless = {"ffile-reproducible"},
    .refused = {"ast-merge", "compress-debug-sections", "fembed-offload-object",
                "foverride-record-layout", "fthin-link-bitcode", "fthinlto-index",
                "fxray-always-instrument", "fxray-never-instrument",
                "warning-suppression-mappings"},
    .refused_words = {"coverage", "dumpdir", "fcas", "fcodegen", "fmodule", "fplugin", "fprofile",
                      "ftime", "imacros", "include", "ivfsoverlay", "vfsoverlay"}};

bool has(const auto& names, std::string_view name) { return std::ranges::count(names, name) > 0; }

absl::Status refusal(std::string_view argument, std::string_view why) {
  constexpr size_t kShown = 200;
  return absl::InvalidArgumentError(printable(argument.substr(0, kShown)) + " " + std::string(why));
}

// A program whose search path has an empty entry would load a library from the job's folder.
bool isPlainName(std::string_view name) {
  const bool is_library = name.starts_with("lib") &&
                          (name.ends_with(".so") || name.find(".so.") != std::string_view::npos);
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos &&
         !name.starts_with('-') && !name.starts_with('@') && !is_library;
}

// "weights.txt" does, and the version "4.2.1" does not.
bool looksLikeFile(std::string_view word) {
  return std::ranges::adjacent_find(word, [](char first, char second) {
           return first == '.' && absl::ascii_isalpha(second);
         }) != word.end();
}

bool hasRefusedWord(const Rules& rules, std::string_view name) {
  const std::vector<std::string> words = absl::StrSplit(std::string(name), absl::ByAnyChar("-_ "));
  return std::ranges::any_of(words, [&](const std::string& word) {
    return has(kRefusedWords, word) || has(rules.refused_words, word);
  });
}

// An argument, and the next one in case that is its value.
struct Option {
  Option(std::span<const std::string> arguments, size_t index) : word(arguments[index]) {
    if (!word.starts_with('-')) return;
    name = word.substr(std::min(word.find_first_not_of('-'), word.size()));
    const size_t equals = name.find('=');
    joined = equals != std::string_view::npos;
    if (joined) {
      value = name.substr(equals + 1);
      name = name.substr(0, equals);
    } else if (index + 1 < arguments.size()) {
      value = arguments[index + 1];
    }
  }

  std::string_view word;
  // Empty if the word is no option.
  std::string_view name;
  std::string_view value;
  bool joined = false;
};

// Nothing unless the option is known to have a file or a text for its value.
std::optional<absl::Status> checkKnown(const Rules& rules, const Option& option,
                                       std::span<const std::string> files) {
  const auto& [word, name, value, joined] = option;
  if (has(rules.outputs, name) || has(rules.with_file, name)) {
    return has(files, value) ? absl::OkStatus() : refusal(word, "names a file outside the call");
  }
  const bool takes_name = has(rules.with_name_as_text, name);
  if (!takes_name && !has(rules.with_path_as_text, name)) return std::nullopt;
  // After -mllvm or the like this is itself a value, and the next word an option.
  if (value.starts_with('-')) return refusal(word, "has no value");
  if (takes_name && value.find('/') != std::string_view::npos) return refusal(word, "holds a path");
  return absl::OkStatus();
}

absl::Status checkUnknown(ToolKind kind, const Rules& rules, const Option& option) {
  const auto& [word, name, value, joined] = option;
  if (word.find('/') != std::string_view::npos) return refusal(word, "holds a path");
  if (word == "-" || looksLikeFile(word) || (joined && value.starts_with('@'))) {
    return refusal(word, "names a file");
  }
  if (has(rules.tied_to_folder, name)) {
    return refusal(word, "makes the result depend on the working folder or the source's files");
  }
  if (name.starts_with("split-compile") && value == "0") {
    return refusal(word, "with 0 makes the result depend on the number of CPUs");
  }
  // Clang's warnings, remarks and switches that turn something off.
  const bool harmless =
      has(rules.harmless, name) ||
      (kind == ToolKind::kClang &&
       (name.starts_with('W') || name.starts_with('R') || name.starts_with("fno-")));
  if (!harmless && (has(kRefused, name) || has(rules.refused, name) ||
                    hasRefusedWord(rules, name) || (joined && value.starts_with("list=")))) {
    return refusal(word, "loads code, reads or writes a file, or varies from run to run");
  }
  return absl::OkStatus();
}

// Some options of the back end come only from the language's. A line that needs them has an empty
// source, and links its IR in.
constexpr size_t kEmptySourceWords = 3;

bool endsWithEmptySource(ToolKind kind, std::span<const std::string> arguments) {
  if (kind != ToolKind::kClang || arguments.size() <= kEmptySourceWords) return false;
  const auto last = arguments.last(kEmptySourceWords);
  return last[0] == "-x" && last[1] == "cuda" && last[2] == "/dev/null";
}

// The driver and the front end read files, and start programs.
absl::Status checkIsDeviceBackEnd(std::span<const std::string> arguments, bool empty_source) {
  bool for_device = false;
  bool from_ir = empty_source;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const Option option(arguments, i);
    if (arguments[i - 1] == "-mllvm") continue;
    if (option.name == "triple") {
      for_device = option.value.starts_with("amdgcn-") || option.value.starts_with("nvptx");
      if (!for_device) return refusal(option.value, "is no GPU's triple");
    } else if (option.word.starts_with("-x")) {
      from_ir = option.word == "-x" && option.value == "ir";
      if (!from_ir) return refusal(option.word, "names another language than ir");
    }
  }
  if (for_device && from_ir && arguments.front() == "-cc1") return absl::OkStatus();
  return absl::InvalidArgumentError(
      "only Clang's back end is a tool: -cc1, with -triple and -x ir");
}

// A line marker is `# 12 "/src/a.cu"`. Text before the first would be in the input's own file.
bool namesOnlyFullPaths(std::string_view preprocessed) {
  if (!preprocessed.empty() && !preprocessed.starts_with("# ")) return false;
  for (size_t start = 0, end = 0; start < preprocessed.size(); start = end + 1) {
    end = std::min(preprocessed.find('\n', start), preprocessed.size());
    const std::string_view line = preprocessed.substr(start, end - start);
    if (!line.starts_with("# ") && !line.starts_with("#line")) continue;
    const std::string_view name = line.substr(std::min(line.find('"'), line.size()));
    if (!name.starts_with("\"/") && !name.starts_with("\"<built-in>\"") &&
        !name.starts_with("\"<command")) {
      return false;
    }
  }
  return true;
}

const Rules& rulesOf(ToolKind kind) {
  if (kind == ToolKind::kCicc) return kCiccRules;
  return kind == ToolKind::kPtxas ? kPtxasRules : kClangRules;
}

}  // namespace

absl::Status checkArguments(ToolKind kind, std::span<const std::string> arguments,
                            std::span<const std::string> files) {
  for (const std::string& file : files) {
    if (!isPlainName(file)) return refusal(file, "is not a plain name for a file");
  }
  for (const std::string& word : arguments) {
    if (word.starts_with('@')) return refusal(word, "is a response file");
    if (word.find('\0') != std::string::npos) return refusal(word, "holds a null character");
  }
  const bool empty_source = endsWithEmptySource(kind, arguments);
  if (empty_source) arguments = arguments.first(arguments.size() - kEmptySourceWords);
  const Rules& rules = rulesOf(kind);
  bool has_output = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Option option(arguments, i);
    absl::Status status;
    if (const std::optional<absl::Status> known = checkKnown(rules, option, files)) {
      status = *known;
      has_output |= has(rules.outputs, option.name);
      i += option.joined ? 0 : 1;
    } else if (kind == ToolKind::kClang && option.word == "-opt-record-file" &&
               option.value == "-") {
      // To standard output.
      ++i;
    } else if (!has(files, option.word)) {
      status = checkUnknown(kind, rules, option);
    } else if (empty_source) {
      status = refusal(option.word, "would be read as a source");
    }
    if (!status.ok()) return status;
  }
  if (!has_output) return absl::InvalidArgumentError("-o is missing");
  return kind == ToolKind::kClang ? checkIsDeviceBackEnd(arguments, empty_source)
                                  : absl::OkStatus();
}

absl::Status checkCall(ToolKind kind, const ToolCall& call) {
  constexpr std::string_view kLineTables = "-generate-line-info";
  std::vector<std::string> files = call.outputs;
  for (const ToolCall::File& input : call.inputs) files.push_back(input.name);
  const auto hasFullPaths = [](const ToolCall::File& input) {
    return input.name.ends_with(".module_id") || namesOnlyFullPaths(input.contents);
  };
  std::vector<std::string> arguments = call.arguments;
  if (kind == ToolKind::kCicc && has(arguments, kLineTables) &&
      std::ranges::all_of(call.inputs, hasFullPaths)) {
    // Another switch in its place keeps every value with its own option.
    std::ranges::replace(arguments, kLineTables, "-m64");
  }
  return checkArguments(kind, arguments, files);
}

}  // namespace passmill::toolchain
