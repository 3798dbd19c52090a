#include "client/launcher/drivers/nvcc_host.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "client/launcher/drivers/elf_section.h"
#include "storage/digest.h"
#include "support/files.h"
#include "support/lines.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEmbedded = "--embedded-fatbin=";

// With these the host compiler makes no ordinary object, goes by the object's name, or may do
// either.
constexpr auto kNeedsTheRealOutput = std::to_array<std::string_view>({"-flto",
                                                                      "-fembed-",
                                                                      "-fprofile",
                                                                      "-fauto-profile",
                                                                      "-fbranch-probabilities",
                                                                      "--coverage",
                                                                      "-coverage",
                                                                      "-ftest-coverage",
                                                                      "-gsplit-dwarf",
                                                                      "-save-temps",
                                                                      "--save-temps",
                                                                      "-fdump-",
                                                                      "-fstack-usage",
                                                                      "-fcallgraph-info",
                                                                      "-ftime-",
                                                                      "-fsave-optimization-record",
                                                                      "-frecord-command",
                                                                      "-grecord-command",
                                                                      "-M",
                                                                      "-Wp,",
                                                                      "-Wa,-a",
                                                                      "@",
                                                                      "-specs",
                                                                      "--specs",
                                                                      "-fplugin"});

// `closing` ends the raw string that is open before the line, and then the one open after it.
void followRawStrings(std::string_view line, std::string& closing) {
  while (true) {
    const size_t at = line.find(closing.empty() ? "R\"" : closing);
    if (at == kNone) return;
    if (!closing.empty()) {
      line.remove_prefix(at + std::exchange(closing, "").size());
      continue;
    }
    line.remove_prefix(at + 2);
    const size_t open = line.find_first_of("( )\\\"");
    if (open != kNone && line[open] == '(') closing = ')' + std::string(line.substr(0, open)) + '"';
  }
}

bool endsBranch(std::string_view line) {
  return line.starts_with("#endif") || line.starts_with("#el");
}

struct Fatbin {
  // The C file without its data, and without their size.
  std::string frame;
  std::string bytes;
};

Fatbin readFatbin(const std::string& file) {
  const std::string contents = readFile(file).value_or("");
  Fatbin fatbin;
  for (std::string_view text = contents; !text.empty();) {
    const std::string_view line = takeWholeLine(text);
    if (!line.starts_with("\".quad ")) {
      fatbin.frame += line.substr(0, line.find("fatbinData["));
      continue;
    }
    for (size_t at = line.find("0x"); at != kNone; at = line.find("0x", at + 2)) {
      uint64_t quad = 0;
      std::from_chars(line.begin() + at + 2, line.end(), quad, 16);
      fatbin.bytes.append(reinterpret_cast<const char*>(&quad), sizeof quad);
    }
  }
  return fatbin;
}

// The files of the compile with the empty fatbin, which have a folder of their own.
struct Draft {
  fs::path folder;
  std::string source;
  std::string stub;
  std::string fatbin;
  std::string module_id;

  [[nodiscard]] std::string copyOf(const fs::path& file) const { return folder / file.filename(); }
  [[nodiscard]] std::string object() const { return folder / "code.o"; }
};

// A module that defines nothing public, such as one of explicit instantiations, has an ID that ends
// in a checksum of the moment and a process's number.
bool isByChance(std::string_view module_id) {
  constexpr size_t kChecksumDigits = 8;
  const size_t last = module_id.find_last_not_of("0123456789");
  return last != kNone && last > kChecksumDigits && last + 1 < module_id.size() &&
         module_id[last] == '_' && module_id[last - kChecksumDigits - 1] == '_';
}

absl::StatusOr<Steps> compileDraft(const Draft& draft, Step step) {
  HostCode all;
  for (const std::string& file : {draft.source, draft.stub}) {
    absl::StatusOr<std::string> text = readWorkFile(file);
    if (!text.ok()) return text.status();
    // A stub's line markers name it as cicc was told to.
    absl::StrReplaceAll({{draft.folder.parent_path().native() + '/', ""}}, &*text);
    if (auto written = writeWorkFile(draft.copyOf(file), *text); !written.ok()) return written;
    const HostCode code = hostCodeOf(*text);
    all.seen += code.seen + '\0';
    all.unnumbered += code.unnumbered + '\0';
  }
  const std::string fatbin = readFile(draft.copyOf(draft.fatbin)).value_or("");
  step.essence = storage::toHex(storage::hashFields({all.seen, fatbin}));
  // Line numbers reach the object through these, through debug information, or through a sanitizer.
  if (all.seen.find("__builtin_LINE") == kNone &&
      all.seen.find("__builtin_source_location") == kNone) {
    // Clang also has them in its names for types without one, and for OpenMP's regions.
    step.spoilers = {"debug_",
                     ".stab",
                     "san_",
                     "(lambda at ",
                     "(unnamed ",
                     "(anonymous struct",
                     "(anonymous union",
                     "__omp_offloading_"};
    if (const std::string id = readFile(draft.module_id).value_or(""); isByChance(id)) {
      absl::StrReplaceAll({{id, "@ID@"}}, &all.unnumbered);
      step.spoilers.push_back(id);
    }
    step.bare_essence = storage::toHex(storage::hashFields({all.unnumbered, fatbin}));
  }
  std::ranges::replace(step.command, draft.source, draft.copyOf(draft.source));
  setValue(step.command, "-o", draft.object());
  // Debug information would name the work folder, which differs from run to run.
  step.command.push_back("-fdebug-prefix-map=" + draft.folder.native() + "=/tmp");
  step.rank = 0;
  step.inputs = {};
  step.outputs = {draft.object()};
  step.cached = true;
  return Steps{std::move(step)};
}

// If anything is not as we expect it, `whole` makes the object after all.
absl::StatusOr<Steps> embedFatbin(const Draft& draft, Step whole) {
  constexpr ptrdiff_t kOwnFiles = 4;
  const Fatbin empty = readFatbin(draft.copyOf(draft.fatbin));
  const Fatbin real = readFatbin(draft.fatbin);
  const std::optional<std::string> object =
      replaceSection(readFile(draft.object()).value_or(""), empty.bytes, real.bytes);
  std::error_code error;
  whole.rank = 0;
  whole.overrules = true;
  if (!object || empty.bytes.empty() || real.frame != empty.frame ||
      std::distance(fs::directory_iterator(draft.folder, error), {}) != kOwnFiles) {
    return Steps{std::move(whole)};
  }
  if (auto written = writeOutput(valueOf(whole.command, "-o"), *object); !written.ok())
    return written;
  return Steps();
}

}  // namespace

HostCode hostCodeOf(std::string_view whole) {
  std::string_view source = whole;
  HostCode code;
  std::string closing;
  std::string_view file;
  int depth = 0;
  while (!source.empty()) {
    const std::string_view line = takeWholeLine(source);
    const bool in_string = !closing.empty();
    const bool directive = !in_string && line.starts_with('#');
    if (in_string && depth > 0 && endsBranch(line)) break;
    followRawStrings(line, closing);
    if (directive && depth > 0 && line.starts_with("#if")) ++depth;
    if (directive && depth > 0 &&
        (line.starts_with("#endif") || (depth == 1 && line.starts_with("#el")))) {
      --depth;
    }
    if (depth > 0) {
      code.seen += '\n';
      continue;
    }
    if (directive && line == "#if 0\n") depth = 1;
    code.seen += line;
    if (directive && line.size() > 2 && line[1] == ' ' && absl::ascii_isdigit(line[2])) {
      // The file and its flags stay, since a system header has no warnings.
      const std::string_view named = line.substr(std::min(line.find('"'), line.size()));
      if (!named.empty() && std::exchange(file, named) != named) code.unnumbered += named;
    } else if (directive || in_string || !closing.empty() || line.find("//") != kNone ||
               line.ends_with("\\\n")) {
      code.unnumbered += line;
    } else if (const size_t last = line.find_last_not_of(" \n"); last != kNone) {
      code.unnumbered.append(line.substr(0, last + 1)).push_back(' ');
    }
  }
  // Something only looked like a raw string, and may have hidden the end of a skipped block.
  if (depth > 0 || !closing.empty())
    return {.seen = std::string(whole), .unnumbered = std::string(whole)};
  return code;
}

Steps nvccHostSteps(Step host, const Step& bundler, const Step& parser) {
  const std::string flag = wordStarting(bundler.command, {&kEmbedded, 1});
  const std::string source = host.inputs.front();
  const fs::path folder = fs::path(source).parent_path();
  const std::string stub = folder / valueOf(parser.command, "--stub_file_name");
  const Draft draft{.folder = folder / "host",
                    .source = source,
                    .stub = stub,
                    .fatbin = flag.substr(std::min(kEmbedded.size(), flag.size())),
                    .module_id = valueOf(parser.command, "--module_id_file_name")};
  host.name = "host compile";
  host.target = "";
  host.links = Links::kResolvedForHeaders;
  host.inputs = {source, stub, draft.fatbin};
  if (std::error_code error; flag.empty() ||
                             !wordStarting(host.command, kNeedsTheRealOutput).empty() ||
                             !fs::create_directory(draft.folder, error)) {
    return {host};
  }
  Step empty{.name = "empty fatbin",
             .rank = host.rank,
             .outputs = {draft.copyOf(draft.fatbin)},
             .log = draft.folder.native() + ".log"};
  for (const std::string& word : bundler.command) {
    if (word.starts_with("--image") || word.starts_with("--create")) continue;
    empty.command.push_back(word == flag ? std::string(kEmbedded) + empty.outputs.front() : word);
  }
  return {empty,
          {.rank = host.rank,
           .action = [=] { return compileDraft(draft, host); },
           .inputs = {source, stub, empty.outputs.front()},
           .outputs = {draft.object()}},
          {.rank = host.rank,
           .action = [=] { return embedFatbin(draft, host); },
           .inputs = {draft.object(), draft.fatbin}}};
}

}  // namespace passmill::launcher
