#include "client/launcher/preamble/idle_includes.h"

#include "client/launcher/preamble/dependencies.h"
#include "client/launcher/preamble/lines.h"
#include "client/launcher/preamble/survey.h"
#include "support/files.h"

namespace passmill::launcher {

bool areIdle(const std::vector<std::string>& includes, const Command& front_end,
             const std::filesystem::path& folder, const Target& target, const Means& means) {
  // The answer is kept as that for a prefix which no source can have.
  Ready answer;
  answer.prefix.items = includes;
  answer.prefix.items.insert(answer.prefix.items.begin(), std::string(kSecondPass) + '\n');
  if (const std::optional<Ready> known = target.find(answer.prefix))
    return known->preamble.refusal().empty();

  const std::string mark = folder / "marks/0";
  const std::string source = folder / "empty/idle.h";
  const std::string output = folder / "idle.ii";
  const std::string rules = folder / "idle.d";
  if (!writeWorkFile(mark, "").ok() ||
      !writeWorkFile(source, "#include \"" + mark + "\"\n" + answer.prefix.text()).ok()) {
    return false;
  }
  absl::StatusOr<StepResult> result =
      means.run(withDependencyFile(withAction(lineFor(front_end, source, output), {"-E"}), rules));
  if (!result.ok() || result->status < 0) return false;
  absl::StatusOr<Facts> facts = settle(std::move(result->trace), means.inspector);
  if (!facts.ok()) return false;

  cache::Preamble read;
  addDependencies(readFile(rules).value_or(""), mark, read);
  const std::string text = readFile(output).value_or("");
  const size_t start = text.find(kSecondPass);
  // A line marker with the flag 1 enters a file.
  const bool idle = result->status == 0 && result->messages.empty() && start != std::string::npos &&
                    text.find("\" 1", start) == std::string::npos &&
                    read.dependencies_size() == 2 && read.dependencies(1).words().empty();
  if (!idle) answer.preamble.set_refusal("they read a file");
  answer.facts = *std::move(facts);
  target.store(answer);
  return idle;
}

}  // namespace passmill::launcher
