// nvcc prints the variables that it sets and the shell commands that it would run:
//
//   #$ CICC_PATH=/usr/local/cuda/nvvm/bin
//   #$ gcc -D__CUDA_ARCH__=900 -E -x c++ "a.cu" -o "/tmp/tmpxft_00001cda_00000000-7_a.cpp1.ii"
//   #$ "$CICC_PATH/cicc" -arch compute_90 "/tmp/tmpxft_00001cda_00000000-7_a.cpp1.ii" -o ...
//
// Each command becomes a step. A temporary file is the output of the first that names it, and an
// input of the later ones.
#include "client/launcher/drivers/nvcc.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "client/launcher/drivers/nvcc_dependencies.h"
#include "client/launcher/drivers/nvcc_host.h"
#include "client/launcher/local_runs.h"
#include "support/files.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrompt = "#$ ";
constexpr std::string_view kFilter = "-- Filter Dependencies -- > ";

struct Script {
  Environment variables;
  std::vector<std::string> lines;
};

// Takes it out of `printed`. The process ID in the temporary files' names becomes 0.
Script takeScript(std::string& printed) {
  constexpr std::string_view kStem = "tmpxft_";
  constexpr size_t kDigits = 8;
  if (const size_t at = printed.find(kStem); at != std::string::npos) {
    const std::string own = printed.substr(at, kStem.size() + kDigits);
    absl::StrReplaceAll({{own, std::string(kStem) + std::string(kDigits, '0')}}, &printed);
  }
  Script script;
  std::string rest;
  for (std::string_view text = printed; !text.empty();) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view whole = text.substr(0, line.size() + 1);
    text.remove_prefix(whole.size());
    if (!line.starts_with(kPrompt)) {
      rest += whole;
      continue;
    }
    const std::string_view said = line.substr(kPrompt.size());
    // The work folder goes as a whole, and these names are not quoted.
    if (said.starts_with("rm ")) continue;
    const bool assigns =
        said.find('=') != std::string_view::npos && isMadeOf(said.substr(0, said.find('=')), "_");
    (assigns ? script.variables : script.lines).emplace_back(said);
  }
  printed = std::move(rest);
  return script;
}

// Takes "$NAME" or "${NAME}" off the text. Nothing for any other use of '$'.
std::optional<std::string> takeVariable(std::string_view& text, const Environment& environment) {
  const bool braced = text.starts_with("${");
  text.remove_prefix(braced ? 2 : 1);
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, [](unsigned char c) {
                                return absl::ascii_isalnum(c) || c == '_';
                              }));
  text.remove_prefix(name.size());
  if (name.empty() || absl::ascii_isdigit(name[0]) || (braced && !text.starts_with('}'))) {
    return std::nullopt;
  }
  text.remove_prefix(braced ? 1 : 0);
  return variableIn(environment, name);
}

// Takes a quoted piece off the text, which starts with its quote.
std::optional<std::string> takeQuoted(std::string_view& text, const Environment& environment) {
  const char quote = text.front();
  text.remove_prefix(1);
  std::string piece;
  while (!text.empty() && text.front() != quote) {
    if (quote == '"' && text.front() == '`') return std::nullopt;
    if (quote == '"' && text.front() == '$') {
      const std::optional<std::string> value = takeVariable(text, environment);
      if (!value) return std::nullopt;
      piece += *value;
      continue;
    }
    if (quote == '"' && text.size() > 1 && text[0] == '\\' && std::strchr("$`\"\\", text[1])) {
      text.remove_prefix(1);
    }
    piece += text.front();
    text.remove_prefix(1);
  }
  if (text.empty()) return std::nullopt;
  text.remove_prefix(1);
  return piece;
}

// nvcc's own arguments, with those that it takes from variables.
Command withVariableFlags(const Command& words, const Environment& environment) {
  Command all = withResponseFiles(splitWords(variableIn(environment, "NVCC_PREPEND_FLAGS")));
  all.insert(all.end(), words.begin(), words.end());
  const Command last = withResponseFiles(splitWords(variableIn(environment, "NVCC_APPEND_FLAGS")));
  all.insert(all.end(), last.begin(), last.end());
  return all;
}

absl::Status checkNvccKind(const std::vector<Command>& jobs, const Command& words) {
  const auto runs = [&](std::string_view program) {
    return std::ranges::any_of(jobs, [&](const Command& job) { return programOf(job) == program; });
  };
  if (runs("nvlink") || runs("ar") || (!jobs.empty() && has(jobs.back(), "-Wl,--start-group"))) {
    return runLocally(kLink, "the command links");
  }
  if (!runs("cicc") && !runs("ptxas")) {
    return runLocally(kNoDeviceCode, "the command generates no device code");
  }
  constexpr auto kOfOneRun = std::to_array<std::string_view>(
      {"-time", "--time", "-clean", "--clean", "-fdevice-time-trace", "--fdevice-time-trace"});
  std::string flag = wordStarting(words, kOfOneRun);
  if (has(words, "-dryrun") || std::ranges::count(words, "--dryrun") > 1) flag = "--dryrun";
  if (std::ranges::any_of(jobs, [](const Command& job) { return has(job, "-"); })) flag = "-";
  return flag.empty() ? absl::OkStatus() : runLocallyFor(flag);
}

std::string targetOf(const Command& job) {
  constexpr auto kStarts = std::to_array<std::string_view>({"-arch=", "-D__CUDA_ARCH__="});
  const std::string joined = wordStarting(job, kStarts);
  std::string name =
      has(job, "-arch") ? valueOf(job, "-arch") : joined.substr(joined.find('=') + 1);
  if (joined.starts_with("-D") && !name.empty()) name = "sm_" + name.substr(0, name.size() - 1);
  return absl::StrReplaceAll(name, {{"compute_", "sm_"}});
}

// Whether nvcc's ID for the module, which has a hash of the source's path, is in any name.
bool showsModuleId(const std::vector<std::string>& temporaries, const std::string& output) {
  constexpr size_t kHashBytes = 10;
  const auto file = std::ranges::find_if(
      temporaries, [](const auto& name) { return name.ends_with(".module_id"); });
  if (file == temporaries.end()) return true;
  const std::string hash = readFile(*file, kHashBytes).value_or("");
  const auto shows = [&](const std::string& name) {
    return readFile(name).value_or("").find(hash) != std::string::npos;
  };
  return shows(output) || std::ranges::any_of(temporaries, [&](const std::string& name) {
           return name.ends_with(".ptx") && shows(name);
         });
}

// PTX spells a string as `= {47, 115, 114, 99}`.
std::string stringsOfPtx(std::string_view ptx) {
  constexpr std::string_view kStart = "= {";
  std::string bytes;
  for (size_t at = 0; (at = ptx.find(kStart, at)) != std::string_view::npos;) {
    at += kStart.size();
    for (unsigned char byte = 0; at < ptx.size();) {
      const auto [end, error] = std::from_chars(ptx.begin() + at, ptx.end(), byte);
      if (error != std::errc()) break;
      bytes += static_cast<char>(byte);
      at = ptx.find_first_not_of(", ", static_cast<size_t>(end - ptx.begin()));
    }
  }
  return bytes;
}

// Preprocessed code shows each __FILE__. PTX shows __builtin_FILE, and the paths of its line
// information.
bool showsPath(const std::string& file, const Places& places) {
  if (!file.ends_with(".ii") && !file.ends_with(".ptx")) return false;
  const std::string text = readFile(file).value_or("");
  if (file.ends_with(".ptx") && places.areMentionedIn(stringsOfPtx(text))) return true;
  if (!places.areMentionedIn(text)) return false;
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  return std::ranges::any_of(lines, [&](absl::string_view line) {
    const std::string_view view(line.data(), line.size());
    return !view.starts_with("# ") && places.areMentionedIn(view);
  });
}

class Planner {
 public:
  Planner(Plan& plan, const Command& words, std::string folder)
      : plan_(plan), words_(words), folder_(std::move(folder)) {}

  // Returns why the command must run whole, if it must.
  std::string add(const Command& job) {
    const std::string program = programOf(job);
    Step step{.name = program, .target = targetOf(job), .command = job, .speaks_for_driver = true};
    step.rank = ++rank_;
    const std::vector<fs::path> found = programsNamed(job.front(), plan_.environment);
    if (found.empty()) return job.front() + " is not on the PATH";
    step.command.front() = found.front();
    plan_.essence.push_back(found.front());
    findFiles(step);
    if (program == "cicc" || program == "ptxas" || program == "cudafe++") {
      step.cached = true;
      // A module that defines nothing public gets an ID by chance. Two with one ID do not link.
      if (has(job, "--gen_module_id_file") && has(job, "--device-c")) step.owner = plan_.output;
      if (program == "cicc") step.tool = toolchain::ToolKind::kCicc;
      if (program == "ptxas") step.tool = toolchain::ToolKind::kPtxas;
      if (has(job, "-o") && !valueOf(job, "-o").starts_with(folder_)) step.tool.reset();
    } else if (has(job, "-E")) {
      step.name = "preprocess";
      step.links = Links::kResolvedForHeaders;
      preprocessed_.push_back(valueOf(job, "-o"));
    } else if (program != "fatbinary") {
      return addHost(std::move(step));
    }
    if (step.inputs.empty() && step.outputs.empty()) return "the command keeps its temporary files";
    plan_.steps.push_back(std::move(step));
    return "";
  }

  std::string addFilter(const std::string& file) {
    plan_.dependency_file = file;
    const std::optional<DependencyOptions> options =
        dependencyOptions(words_, plan_.source, plan_.output);
    if (!options || file.empty()) return "the command has an unusual dependency file";
    const auto action = [options = *options, file,
                         inputs = preprocessed_]() -> absl::StatusOr<Steps> {
      DependencyList list(options);
      for (const std::string& input : inputs) {
        const absl::StatusOr<std::string> text = readWorkFile(input);
        if (!text.ok()) return text.status();
        list.add(*text);
      }
      if (absl::Status written = writeOutput(file, list.rules()); !written.ok()) return written;
      return Steps();
    };
    plan_.steps.push_back({.rank = ++rank_, .action = action, .inputs = preprocessed_});
    return "";
  }

  [[nodiscard]] const std::vector<std::string>& temporaries() const { return temporaries_; }

 private:
  void findFiles(Step& step) {
    for (const std::string& word : step.command) {
      const size_t at = word.find(folder_ + '/');
      if (at == std::string::npos) continue;
      const std::string file = word.substr(at);
      if (has(step.outputs, file) || has(step.inputs, file)) continue;
      const bool made = has(temporaries_, file);
      (made ? step.inputs : step.outputs).push_back(file);
      if (!made) temporaries_.push_back(file);
    }
  }

  std::string addHost(Step step) {
    const auto bundler = std::ranges::find(plan_.steps, "fatbinary", &Step::name);
    const auto parser = std::ranges::find(plan_.steps, "cudafe++", &Step::name);
    if (std::exchange(has_host_, true) || !has(step.command, "-c") || step.inputs.size() != 1 ||
        !step.outputs.empty() || bundler == plan_.steps.end() || parser == plan_.steps.end()) {
      return "the command is not one source compiled in the usual steps";
    }
    for (Step& one : nvccHostSteps(std::move(step), Step(*bundler), Step(*parser))) {
      plan_.steps.push_back(std::move(one));
    }
    return "";
  }

  Plan& plan_;
  const Command& words_;
  const std::string folder_;
  std::vector<std::string> temporaries_;
  std::vector<std::string> preprocessed_;
  int rank_ = 0;
  bool has_host_ = false;
};

// Returns why the command must run whole, if it must.
std::string addScriptSteps(const Script& script, const Command& words, const fs::path& folder,
                           Plan& plan) {
  if (has(words, "-v") || has(words, "--verbose")) {
    // After -Xptxas and the like, it is another program's.
    const auto isOwn = [](const std::string& previous, const std::string& word) {
      return (word == "-v" || word == "--verbose") && !passesOn(previous);
    };
    if (std::ranges::adjacent_find(words, isOwn) != words.end()) return "the command has --verbose";
  }
  Planner planner(plan, words, folder);
  for (const std::string& line : script.lines) {
    std::string why;
    if (line.starts_with(kFilter)) {
      why = planner.addFilter(line.substr(kFilter.size()));
    } else if (const std::optional<Command> job = splitShellLine(line, plan.environment)) {
      why = job->empty() ? "" : planner.add(*job);
    } else {
      why = "one of nvcc's commands needs a shell";
    }
    if (!why.empty()) return why;
  }
  plan.shows_path = [files = planner.temporaries(), output = plan.output](const Places& places) {
    return showsModuleId(files, output) ||
           std::ranges::any_of(files, [&](const auto& file) { return showsPath(file, places); });
  };
  return "";
}

std::string outputOfJob(const Command& job) {
  constexpr auto kCreate = std::to_array<std::string_view>({"--create="});
  const std::string created = wordStarting(job, kCreate);
  return created.empty() ? valueOf(job, "-o") : created.substr(kCreate.front().size());
}

// Compressed debug information hides its paths from a search, and so does IR.
bool hidesPaths(const Command& job, const Places& places) {
  constexpr auto kMaps =
      std::to_array<std::string_view>({"-fdebug-prefix-map=", "-ffile-prefix-map="});
  constexpr std::array kIr = {"-olto", "-lto", "--emit-optix-ir"};
  return std::ranges::any_of(job, [&](const std::string& word) {
    return (word.starts_with("-g") && word != "-g0" && word != "-generate-line-info" &&
            !mapsPlaces(job, kMaps, places)) ||
           word.starts_with("-gz") || word.starts_with("-flto") ||
           word.starts_with("-fcoverage-mapping") || std::ranges::count(kIr, word) > 0;
  });
}

}  // namespace

bool isNvccsAnswer(std::string_view printed) {
  return printed.find("#$ _HERE_=") != std::string_view::npos ||
         (printed.starts_with("nvcc fatal") && printed.find("-###") == std::string_view::npos);
}

std::optional<Command> splitShellLine(std::string_view line, const Environment& environment) {
  Command words;
  bool in_word = false;
  while (!line.empty()) {
    const char c = line.front();
    if (c == ' ' || c == '\t') {
      in_word = false;
      line.remove_prefix(1);
      continue;
    }
    const bool first = !std::exchange(in_word, true);
    if (first) words.emplace_back();
    if (c == '"' || c == '\'') {
      const std::optional<std::string> piece = takeQuoted(line, environment);
      if (!piece) return std::nullopt;
      words.back() += *piece;
      continue;
    }
    if (std::strchr("$`;&|<>(){}*?[", c) != nullptr || (first && (c == '~' || c == '#'))) {
      return std::nullopt;
    }
    if (c == '\\') line.remove_prefix(1);
    if (line.empty()) return std::nullopt;
    words.back() += line.front();
    line.remove_prefix(1);
  }
  return words;
}

absl::StatusOr<Plan> planNvcc(const Answer& answer, const Places& places) {
  Plan plan;
  plan.messages = answer.printed;
  Script script = takeScript(plan.messages.standard_error);
  const bool redirected = script.lines.empty();
  if (redirected) script = takeScript(plan.messages.standard_output);
  Command words = answer.words;
  plan.environment = ownEnvironment();
  plan.why_whole =
      adoptDriver(fs::path(variableIn(script.variables, "_HERE_")) / "nvcc", answer, words, plan);
  words = withVariableFlags(words, plan.environment);
  plan.essence = words;
  for (const std::string& assignment : script.variables) {
    const size_t end = assignment.find('=');
    setVariable(plan.environment, assignment.substr(0, end), assignment.substr(end + 1));
  }

  std::vector<Command> jobs;
  for (const std::string& line : script.lines) {
    // Only to see what kind of command it is, so a line that needs a shell will do too.
    Command job = splitWords(line);
    if (job.empty()) continue;
    const std::string stable = absl::StrReplaceAll(line, {{answer.folder.native(), ""}});
    for (const std::string& word :
         splitShellLine(stable, plan.environment).value_or(Command{stable})) {
      plan.essence.push_back(word);
    }
    if (has(job, "--orig_src_file_name")) plan.source = valueOf(job, "--orig_src_file_name");
    if (line.starts_with(kFilter)) plan.dependency_file = line.substr(kFilter.size());
    jobs.push_back(std::move(job));
  }
  if (absl::Status status = checkNvccKind(jobs, words); !status.ok()) return status;
  plan.output = outputOfJob(jobs.back());
  if (redirected) plan.why_whole = "a wrapper redirects the compiler's messages";
  if (std::ranges::any_of(words, [](const auto& word) { return word.find('\n') != word.npos; })) {
    plan.why_whole = "an argument has a line break";
  }
  if (plan.why_whole.empty()) plan.why_whole = addScriptSteps(script, words, answer.folder, plan);
  if (!plan.why_whole.empty()) plan.steps.clear();
  const bool hides =
      std::ranges::any_of(jobs, [&](const Command& job) { return hidesPaths(job, places); });
  plan.hidden_paths = plan.steps.empty() || hides ? HiddenPaths::kAlways : HiddenPaths::kNever;
  return plan;
}

}  // namespace passmill::launcher
