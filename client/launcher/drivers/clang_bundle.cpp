// Starting clang-offload-bundler takes far longer than its work. So it bundles placeholders, in a
// step that is cached, and the binaries then take their places.
#include "client/launcher/drivers/clang_bundle.h"

#include <algorithm>

#include "support/offload_bundle.h"

namespace passmill::launcher {
namespace {

constexpr std::string_view kDraft = ".draft";

std::string placeholderFor(size_t index) { return "binary " + std::to_string(index); }

// If the draft is not as we expect it, `whole` makes the bundle after all.
absl::StatusOr<Steps> fill(const std::string& draft_file, const Step& whole) {
  const absl::StatusOr<std::string> draft = readWorkFile(draft_file);
  if (!draft.ok()) return draft.status();
  std::vector<OffloadEntry> entries = unpackOffloadBundle(*draft);
  // The first is the host's, and empty.
  if (entries.size() != whole.inputs.size() + 1) return Steps{whole};
  std::vector<std::string> binaries(whole.inputs.size());
  for (size_t i = 0; i < binaries.size(); ++i) {
    absl::StatusOr<std::string> binary = readWorkFile(whole.inputs[i]);
    if (!binary.ok()) return binary.status();
    if (entries[i + 1].contents != placeholderFor(i)) return Steps{whole};
    entries[i + 1].contents = binaries[i] = *std::move(binary);
  }
  absl::Status written = writeWorkFile(whole.outputs.front(), packOffloadBundle(entries));
  if (!written.ok()) return written;
  return Steps();
}

}  // namespace

Steps bundleSteps(const Command& bundler, const std::vector<std::string>& binaries,
                  const std::string& bundle) {
  const Step whole{.name = "bundle",
                   .command = bundler,
                   .inputs = binaries,
                   .outputs = {bundle},
                   .overrules = true};
  if (!has(bundler, "-output=" + bundle) || !has(bundler, "-input=/dev/null") ||
      has(bundler, "-compress") || has(bundler, "--compress")) {
    return {whole};
  }
  Step draft = whole;
  draft.cached = true;
  const auto redirect = [&](const std::string& flag, std::string& file) {
    std::ranges::replace(draft.command, flag + file, flag + file + std::string(kDraft));
    file += kDraft;
  };
  redirect("-output=", draft.outputs.front());
  for (size_t i = 0; std::string& input : draft.inputs) {
    redirect("-input=", input);
    if (!has(draft.command, "-input=" + input) || !writeWorkFile(input, placeholderFor(i++)).ok()) {
      return {whole};
    }
  }
  Step last{.action = [file = draft.outputs.front(), whole] { return fill(file, whole); },
            .inputs = binaries,
            .outputs = {bundle}};
  last.inputs.push_back(draft.outputs.front());
  return {draft, last};
}

}  // namespace passmill::launcher
