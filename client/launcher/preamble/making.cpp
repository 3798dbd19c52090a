// 1. The prefix is preprocessed, which is cheap and shows most reasons to refuse it.
// 2. It is precompiled.
// 3. The IR of an earlier compile is made again with it, and must be the same. If that compile
//    cannot serve, the prefix is compiled alone, both ways.
#include "client/launcher/preamble/making.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/launcher/drivers/clang_lines.h"
#include "client/launcher/preamble/dependencies.h"
#include "client/launcher/preamble/fit.h"
#include "client/launcher/preamble/ir_order.h"
#include "client/launcher/preamble/lines.h"
#include "client/launcher/preamble/macros.h"
#include "client/launcher/preamble/survey.h"
#include "client/launcher/preamble/suspects.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

bool seesSource(const std::string& text) {
  return absl::StrContains(text, "__BASE_FILE__") || absl::StrContains(text, "__INCLUDE_LEVEL__");
}

absl::Status checkStable(const cache::Preamble& preamble, int64_t since_nanos) {
  for (const std::string& header : preamble.headers()) {
    struct stat status{};
    if (stat(header.c_str(), &status) != 0 ||
        (status.st_ctim.tv_sec * 1'000'000'000) + status.st_ctim.tv_nsec > since_nanos) {
      return absl::AbortedError(header + " is being edited");
    }
  }
  return absl::OkStatus();
}

class Maker {
 public:
  Maker(const Demand& demand, const Command& front_end, fs::path folder, const Target& target,
        const Means& means)
      : demand_(demand),
        prefix_(*demand.prefix),
        front_end_(front_end),
        folder_(std::move(folder)),
        target_(target),
        means_(means) {}

  absl::StatusOr<Ready> make(const Ready* in_use) {
    absl::Status status = preprocess(in_use);
    const bool costly = status.ok();
    if (status.ok()) status = precompile();
    if (status.ok()) status = compare();
    if (status.ok()) status = keep();
    if (!status.ok() && !absl::IsFailedPrecondition(status)) return status;
    if (!status.ok()) {
      preamble_.Clear();
      preamble_.set_refusal(std::string(status.message()));
      preamble_.set_costly(costly);
      preamble_.set_culprit(culprit_);
    }
    // Only now, so that a header which has changed since the first step is noticed.
    trace_.doubt.clear();
    forgetPrefixFile(trace_);
    absl::StatusOr<Facts> facts = settle(std::move(trace_), means_.inspector);
    if (!facts.ok()) return facts.status();
    Ready ready{prefix_, *std::move(facts), std::move(preamble_)};
    target_.store(ready);
    if (status.ok()) target_.store(ready.preamble, experience_);
    return ready;
  }

 private:
  [[nodiscard]] bool isForHost() const { return !has(front_end_, "-fcuda-is-device"); }
  [[nodiscard]] std::string precompiled() const { return folder_ / "headers.pch"; }
  [[nodiscard]] std::string irFile() const {
    return folder_ / ("code" + fs::path(valueOf(front_end_, "-o")).extension().native());
  }

  // Where the prefix's items find their headers. The file is never really there.
  [[nodiscard]] std::string pretended(const std::string& name) const {
    return (prefix_.folder.empty() ? (folder_ / "empty").native() : prefix_.folder) + '/' + name;
  }

  // A line whose source is this text.
  absl::StatusOr<Command> lineForText(const std::string& text, const std::string& output) {
    const std::string file = folder_ / "text";
    if (absl::Status written = writeWorkFile(file, text); !written.ok()) return written;
    const std::string source = pretended("copy-of-" + std::string(kPrefixFileName));
    return withFlags(lineFor(front_end_, source, output), {"-remap-file", source + ';' + file});
  }

  absl::StatusOr<StepResult> runSilently(const absl::StatusOr<Command>& line) {
    if (!line.ok()) return line.status();
    absl::StatusOr<StepResult> result = means_.run(*line);
    if (!result.ok()) return result;
    if (trace_.questions.empty()) trace_ = result->trace;
    if (result->status < 0) return absl::UnavailableError("the compiler was killed");
    if (result->status != 0 || !result->messages.empty())
      return refusal("the compiler has messages about the headers");
    if (!result->trace.doubt.empty()) return refusal(result->trace.doubt);
    return result;
  }

  absl::Status preprocess(const Ready* in_use) {
    const std::string marks = folder_ / "marks/";
    std::string text;
    absl::Status status;
    for (size_t at = 0; at < prefix_.items.size(); ++at) {
      status.Update(writeWorkFile(marks + std::to_string(at), ""));
      text += "#include \"" + marks + std::to_string(at) + "\"\n" + prefix_.items[at];
    }
    if (!status.ok()) return status;
    const std::string output = folder_ / "headers.ii";
    const std::string rules = folder_ / "headers.d";
    absl::StatusOr<Command> line =
        lineForText(text + std::string(kSecondPass) + '\n' + prefix_.text(), output);
    if (line.ok()) line = withDependencyFile(withAction(*line, {"-E", "-dD"}), rules);
    if (status = runSilently(line).status(); !status.ok()) return status;

    const std::string preprocessed = readFile(output).value_or("#");
    absl::StatusOr<cache::Preamble> surveyed =
        survey(preprocessed, folder_.native(), prefix_.text());
    if (!surveyed.ok()) return surveyed.status();
    preamble_ = *std::move(surveyed);
    if (status = checkStable(preamble_, demand_.stable_since_nanos); !status.ok()) return status;
    const uint64_t saved = in_use != nullptr ? bytesOfFiles(in_use->preamble.headers()) : 0;
    if (bytesOfFiles(preamble_.headers()) < saved + kManyHeaderBytes)
      return refusal("the common headers are few");
    addDependencies(readFile(rules).value_or(""), marks, preamble_);
    if (status = checkEarlierWarnings(); !status.ok()) return status;
    if (has(front_end_, "-debug-info-kind=line-tables-only") ||
        has(front_end_, "-debug-info-kind=line-directives-only")) {
      const auto renamed = std::ranges::find_if(preamble_.headers(), isRenamedByPrecompiling);
      if (renamed != preamble_.headers().end())
        return refusal("the line tables would have another name for " + *renamed);
    }
    if (const std::string why = whyUnfit(prefix_, preamble_, front_end_); !why.empty())
      return absl::AbortedError(why);
    return readTexts(definitionsIn(preprocessed));
  }

  absl::Status readTexts(const std::string& definitions) {
    const std::string own_text = prefix_.text() + preamble_.predefined();
    if (seesSource(own_text)) return refusal("a macro depends on the source that includes it");
    MacroNames pushed = operandsOf("push_macro", own_text);
    MacroNames marked;
    // Some versions of Clang mark it themselves.
    if (mentions(own_text, "__AMDGCN_WAVEFRONT_SIZE__"))
      marked = {"__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"};
    for (const std::string& header : preamble_.headers()) {
      const std::string text = readFile(header).value_or("");
      if (seesSource(text)) return refusal(header + " depends on the source that includes it");
      marked.merge(markedIn(text));
      pushed.merge(operandsOf("push_macro", text));
    }
    marked = withUsers(std::move(marked), definitions);
    preamble_.mutable_marked_macros()->Assign(marked.begin(), marked.end());
    return pushed.empty() ? absl::OkStatus() : findOpenPushes(std::move(pushed), definitions);
  }

  absl::Status findOpenPushes(MacroNames pushed, const std::string& definitions) {
    absl::StatusOr<Command> line = lineForText(prefix_.text() + popsOf(pushed), folder_ / "none");
    if (!line.ok()) return line.status();
    std::erase_if(*line, [](const std::string& word) {
      return word == "-w" || word.starts_with("-Werror") || word.starts_with("-fmessage-length=");
    });
    const absl::StatusOr<StepResult> result = means_.run(withAction(*line, {"-Eonly"}));
    if (!result.ok()) return result.status();
    if (result->status < 0) return absl::UnavailableError("the compiler was killed");
    pushed = pushedAmong(std::move(pushed), result->messages.standard_error);
    if (mayPop(definitions, pushed)) return refusal("a macro undoes a #pragma of the headers");
    preamble_.mutable_pushed_macros()->Assign(pushed.begin(), pushed.end());
    return absl::OkStatus();
  }

  // They would come again, and cost a compile to find. Those of a template may be the source's.
  absl::Status checkEarlierWarnings() {
    if (!earlier_ || absl::StrContains(earlier_->standard_error(), "in instantiation of"))
      return absl::OkStatus();
    std::optional<size_t> first;
    std::string warned;
    for (const absl::string_view line : absl::StrSplit(earlier_->standard_error(), '\n')) {
      if (!absl::StrContains(line, "warning: ")) continue;
      const auto header = std::ranges::find_if(preamble_.headers(), [&](const std::string& name) {
        return absl::StrContains(line, name + ':');
      });
      if (header == preamble_.headers().end()) continue;
      const std::optional<size_t> item = itemThatReads(*header, preamble_);
      if (warned.empty() || (item && (!first || item < first))) {
        first = item;
        warned = *header;
      }
    }
    if (first) culprit_ = prefix_.items[*first];
    return warned.empty() ? absl::OkStatus() : refusal(warned + " has warnings");
  }

  // Unlike a file that is remapped, one from an overlay can be embedded, and is then not needed
  // again.
  absl::Status precompile() {
    const std::string source = pretended(std::string(kPrefixFileName));
    const std::string real = prefix_.folder.empty() ? source : (folder_ / "prefix").native();
    absl::Status status = writeWorkFile(real, prefix_.text());
    Command line =
        withAction(lineFor(front_end_, source, precompiled()),
                   {"-emit-pch", "-fno-pch-timestamp", "-fmodules-embed-file=" + source});
    if (real != source) {
      const fs::path full = fs::path(means_.inspector.places().workingFolder()) / source;
      const nlohmann::json overlay = {
          {"version", 0},
          {"use-external-names", false},
          {"redirecting-with", "fallback"},
          {"roots",
           {{{"type", "file"}, {"name", full.lexically_normal()}, {"external-contents", real}}}}};
      const std::string file = folder_ / "overlay.json";
      status.Update(writeWorkFile(
          file, overlay.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
      line = withFlags(std::move(line), {"-ivfsoverlay", file});
    }
    return status.ok() ? runSilently(line).status() : status;
  }

  bool isSame(const std::string& plain, const std::string& ir) {
    if (isForHost()) return plain == ir;
    const std::optional<std::vector<std::string>> order = compareIr(plain, ir);
    if (order) preamble_.mutable_order()->Assign(order->begin(), order->end());
    return order.has_value();
  }

  bool repeats(const Product& earlier) {
    const std::string& plain = earlier.files(0).contents();
    // The source's own use of a variable would hide that the headers' use is lost.
    if (!isForHost() && showsVariablesToHost(plain)) return false;
    const cache::Sightings::Sighting& sighting = demand_.latest;
    Command line = lineFor(front_end_, sighting.source(), irFile());
    setValue(line, "-main-file-name", sighting.main_file_name());
    setUnitIdWord(line, sighting.id());
    const absl::StatusOr<StepResult> result =
        means_.run(withFlags(line, {"-include-pch", precompiled()}));
    return result.ok() && result->status == 0 &&
           result->messages.standard_error == earlier.standard_error() &&
           isSame(plain, readFile(irFile()).value_or(""));
  }

  absl::Status compare() {
    if (earlier_ && repeats(*earlier_)) {
      const std::string& ir = earlier_->files(0).contents();
      for (const std::string& symbol :
           suspectsAmong(symbolsOf(ir).value_or(std::vector<Symbol>()), isForHost(), preamble_)) {
        experience_.add_cleared(symbol);
      }
      return absl::OkStatus();
    }

    const absl::StatusOr<Command> line = lineForText(prefix_.text(), irFile());
    if (absl::Status status = runSilently(line).status(); !status.ok()) return status;
    const std::string plain = readFile(irFile()).value_or("?");
    if (absl::Status status =
            runSilently(withFlags(*line, {"-include-pch", precompiled()})).status();
        !status.ok()) {
      return status;
    }
    return isSame(plain, readFile(irFile()).value_or(""))
               ? absl::OkStatus()
               : refusal("Clang makes other code of the headers when they are precompiled");
  }

  absl::Status keep() {
    const std::optional<Digest> digest = target_.keepFile(precompiled());
    if (!digest) {
      trace_.questions.emplace(Fact::QUESTION_VARIABLE, "PASSMILL_CACHE_SIZE");
      return refusal("the cache has no room for the precompiled headers");
    }
    preamble_.set_file(storage::toHex(*digest));
    return absl::OkStatus();
  }

  const Demand& demand_;
  const Prefix& prefix_;
  const Command& front_end_;
  const fs::path folder_;
  const Target& target_;
  const Means& means_;
  // What the latest compile with this prefix made.
  const std::optional<Product> earlier_ = target_.irOf(nameOf(demand_.latest));
  std::string culprit_;
  // The preprocessor's, which reads the files by the names that a plain compile does.
  Trace trace_;
  cache::Preamble preamble_;
  cache::Experience experience_;
};

}  // namespace

absl::StatusOr<Ready> makePreamble(const Demand& demand, const Ready* in_use,
                                   const Command& front_end, const fs::path& folder,
                                   const Target& target, const Means& means) {
  std::error_code shows_later;
  fs::create_directories(folder / "empty", shows_later);
  return Maker(demand, front_end, folder, target, means).make(in_use);
}

}  // namespace passmill::launcher
