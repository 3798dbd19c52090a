#include "client/launcher/drivers/clang_steps.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <map>

#include "client/launcher/drivers/clang_lines.h"
#include "client/launcher/drivers/clang_messages.h"
#include "client/launcher/drivers/elf_section.h"
#include "client/launcher/local_runs.h"
#include "client/launcher/preamble/front_end.h"
#include "partition/ir_text.h"
#include "storage/digest.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;
using toolchain::ToolKind;

constexpr std::string_view kEmbed = "-fcuda-include-gpubinary";
constexpr std::string_view kPlaceholder = "passmill puts the bundle of device code here.";

Step uncut(std::string name, const Command& compile) {
  return {.name = std::move(name), .command = compile, .speaks_for_driver = true};
}

absl::StatusOr<std::vector<std::string>> readAllOf(const std::vector<std::string>& files) {
  std::vector<std::string> all;
  for (const std::string& file : files) {
    absl::StatusOr<std::string> contents = readWorkFile(file);
    if (!contents.ok()) return contents.status();
    all.push_back(*std::move(contents));
  }
  return all;
}

absl::Status cannotJoin(const absl::Status& why) {
  return runLocally(kRefused, "the parts do not join: " + std::string(why.message()));
}

// Gives `finish` the parts in place of `code`.
absl::StatusOr<Steps> join(const std::vector<std::string>& parts, const std::string& code,
                           Step finish) {
  absl::StatusOr<std::vector<std::string>> contents = readAllOf(parts);
  if (!contents.ok()) return contents.status();
  absl::Status written;
  if (parts.size() == 1) {
    written = writeWorkFile(code, contents->front());
  } else if (finish.tool == ToolKind::kPtxas) {
    const absl::StatusOr<std::string> ptx = partition::joinPtx(*contents);
    written = ptx.ok() ? writeWorkFile(code, *ptx) : cannotJoin(ptx.status());
  } else {
    if (auto ready = partition::prepareForLink(*contents); !ready.ok()) return cannotJoin(ready);
    for (size_t i = 0; i < parts.size(); ++i)
      written.Update(writeWorkFile(parts[i], (*contents)[i]));
    finish.command.insert(finish.command.erase(std::ranges::find(finish.command, code)),
                          parts.begin(), parts.end());
    finish.inputs = parts;
  }
  if (!written.ok()) return written;
  return Steps{std::move(finish)};
}

// Only a trace shows which files inline assembly reads.
bool mayReadFiles(const std::string& ir) {
  const std::string lower = absl::AsciiStrToLower(ir);
  return lower.find(".incbin") != std::string::npos || lower.find(".include") != std::string::npos;
}

Steps backEndSteps(const Command& compile, const std::string& ir, const std::string& output,
                   const std::string& log, bool portable) {
  Step step{.name = "back end",
            .target = valueOf(compile, "-target-cpu"),
            .command = backEndOf(compile, ir, output),
            .inputs = {ir},
            .outputs = {output},
            .cached = true,
            .tool = portable ? std::optional(ToolKind::kClang) : std::nullopt,
            .log = log};
  if (!contractsEverywhere(compile)) return {step};
  const std::string bitcode = fs::path(ir).replace_extension(".bc");
  Step first = step;
  first.name = "bitcode";
  first.command = bitcodeWriterOf(compile, ir, bitcode);
  first.outputs = step.inputs = {bitcode};
  first.log += ".first";
  step.command = backEndWithLanguageOf(compile, bitcode, output);
  return {first, step};
}

absl::StatusOr<Steps> cut(const Command& compile, const std::string& ir, const Step& finish) {
  const absl::StatusOr<std::string> text = readWorkFile(ir);
  if (!text.ok()) return text.status();
  const std::vector<partition::IrPart> parts = partition::cutIr(*text);
  const fs::path code = valueOf(compile, "-o");
  Steps steps;
  std::vector<std::string> outputs;
  std::vector<std::string> logs;
  std::multimap<uint64_t, Steps, std::greater<>> costliest_first;
  for (const partition::IrPart& part : parts) {
    // In a folder of its own each has the same names, and so a key that is its content.
    const fs::path folder = code.parent_path() / std::to_string(outputs.size());
    const std::string input = folder / "code.ll";
    if (auto written = writeWorkFile(input, part.text); !written.ok()) return written;
    outputs.push_back(folder / code.filename());
    logs.push_back(folder / "log");
    costliest_first.emplace(part.cost, backEndSteps(compile, input, outputs.back(), logs.back(),
                                                    !mayReadFiles(part.text)));
  }
  for (const auto& [cost, own] : costliest_first) steps.insert(steps.end(), own.begin(), own.end());
  // From the attributes `warning` and `error`. A part has no place in the source for the call, and
  // without one Clang says nothing.
  const bool forbids_calls = text->find("\"dontcall-") != std::string::npos;
  steps.push_back(wordWarnings(compile, finish.target, logs, forbids_calls));
  steps.push_back({.action = [=] { return join(outputs, code, finish); },
                   .inputs = outputs,
                   .outputs = finish.outputs});
  return steps;
}

// Symbols such as __hip_cuid_HASH must differ between the objects of one program.
void renameUnit(std::string& object) {
  constexpr std::string_view kSymbol = "__hip_cuid_";
  const size_t found = object.rfind(kSymbol);
  if (found == std::string::npos) return;
  const std::string hash = object.c_str() + found + kSymbol.size();
  const std::string digest = storage::toHex(storage::hashFields({object}));
  if (hash.empty() || hash.size() > digest.size()) return;
  absl::StrReplaceAll({{'_' + hash + '\0', '_' + digest.substr(0, hash.size()) + '\0'}}, &object);
}

// If the placeholder is not where we expect it, `whole` makes the object after all.
absl::StatusOr<Steps> embed(const std::string& object_file, const Step& whole, bool own_id) {
  const absl::StatusOr<std::vector<std::string>> files =
      readAllOf({object_file, valueOf(whole.command, kEmbed)});
  if (!files.ok()) return files.status();
  std::optional<std::string> object = replaceSection(files->front(), kPlaceholder, files->back());
  // Without kernels or variables, CUDA embeds nothing.
  if (!object && files->front().find(kPlaceholder) == std::string::npos) object = files->front();
  if (!object) return Steps{whole};
  if (!own_id) renameUnit(*object);
  if (auto written = writeOutput(valueOf(whole.command, "-o"), *object); !written.ok())
    return written;
  return Steps();
}

}  // namespace

Steps deviceSteps(const Command& compile, const Command& finish, const std::string& binary) {
  const std::string target = valueOf(compile, "-target-cpu");
  const std::string code = valueOf(compile, "-o");
  const bool nvidia = has(compile, "-S");
  const Step last{.name = nvidia ? "ptxas" : "lld",
                  .target = target,
                  .rank = 1,
                  .command = finish,
                  .inputs = {code},
                  .outputs = binary.empty() ? Command() : Command{binary},
                  .cached = nvidia,
                  .tool = nvidia ? std::optional(ToolKind::kPtxas) : std::nullopt};
  const bool whole = !canCut(compile);
  const std::string ir = whole ? code : fs::path(code).replace_extension(".ll").native();
  Step first =
      whole ? uncut("device compile", compile) : uncut("front end", frontEndOf(compile, ir));
  first.target = target;
  first.outputs = {ir};
  if (whole) return {first, last};
  first.way = runFrontEnd;
  return {
      first,
      {.action = [=] { return cut(compile, ir, last); }, .inputs = {ir}, .outputs = last.outputs}};
}

Steps hostSteps(Command compile, bool own_id, const Places& places) {
  const fs::path bundle = valueOf(compile, kEmbed);
  Step whole = uncut("host compile", compile);
  whole.inputs = {bundle};
  whole.overrules = true;
  const fs::path folder = bundle.parent_path() / "host";
  const std::string placeholder = folder / "bundle";
  if (!canCut(compile) || !has(compile, "-emit-obj") || valueOf(compile, "-o") == "-" ||
      !writeWorkFile(placeholder, kPlaceholder).ok()) {
    return {whole};
  }
  const std::string ir = folder / "code.bc";
  const std::string object = folder / "code.o";
  const std::string log = folder / "log";
  setValue(compile, kEmbed, placeholder);
  if (!own_id) {
    // The object's own path keeps apart two builds of one source that differ in nothing else.
    const fs::path output = fs::path(places.workingFolder()) / valueOf(compile, "-o");
    setUnitIdWord(compile,
                  std::string(kUnitIdFlag) + places.hide(output.lexically_normal().native()));
  }
  Step front_end = uncut("host front end", frontEndOf(compile, ir));
  front_end.outputs = {ir};
  front_end.way = runFrontEnd;
  // Writing bitcode parses the file's assembly for its symbols, without the folders of -I.
  front_end.own_failure = "<inline asm>";
  return {front_end,
          {.name = "host back end",
           .command = backEndOf(compile, ir, object),
           .inputs = {ir},
           .outputs = {object},
           .cached = true,
           .log = log},
          wordWarnings(compile, "", {log}),
          {.action = [=] { return embed(object, whole, own_id); }, .inputs = {object, bundle}}};
}

}  // namespace passmill::launcher
