#include "client/cli/compilers.h"

#include <algorithm>
#include <set>

#include "client/launcher/drivers/clang.h"
#include "client/launcher/drivers/question.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/temporary_folder.h"

namespace passmill::cli {
namespace {

namespace fs = std::filesystem;
using launcher::Command;
using launcher::Environment;
using toolchain::ToolKind;

std::vector<std::string> compilerNames() {
  constexpr int kOldestClang = 14;
  constexpr int kNewestClang = 40;
  std::vector<std::string> names = {"nvcc", "clang++", "hipcc", "amdclang++"};
  for (int version = kNewestClang; version >= kOldestClang; --version) {
    names.push_back("clang++-" + std::to_string(version));
  }
  for (const char* variable : {"CUDACXX", "HIPCXX"}) {
    // CMake lets flags follow the program.
    const Command words = launcher::splitWords(environmentVariable(variable));
    if (!words.empty()) names.push_back(words.front());
  }
  return names;
}

struct Programs {
  std::set<std::pair<ToolKind, std::string>> tools;
  Environment environment = launcher::ownEnvironment();
};

absl::StatusOr<Programs> programsOf(const fs::path& compiler) {
  const TemporaryFolder folder;
  const fs::path source = folder.path() / "probe.cu";
  if (folder.path().empty() || !replaceFile(source, "", 0600)) {
    return absl::UnavailableError("cannot write a temporary file: " + lastError());
  }
  Programs found;
  auto asked = launcher::runChild({.command = {compiler, "-###", "-c", "-x", "c++", source},
                                   .environment = found.environment,
                                   .work_folder = folder.path()},
                                  {});
  if (!asked.ok()) return asked.status();
  if (std::string& printed = asked->messages.standard_error; launcher::isClangsAnswer(printed)) {
    for (const Command& job : launcher::takeClangJobs(printed)) {
      if (launcher::has(job, "-cc1")) found.tools.emplace(ToolKind::kClang, job.front());
    }
  } else {
    const TemporaryFolder work;
    launcher::setVariable(found.environment, "TMPDIR", work.path().native());
    const launcher::Places places(source);
    launcher::Inspector inspector(places, launcher::Shelf(nullptr));
    const Command command = {compiler, "-c", source, "-o", folder.path() / "probe.o"};
    const auto plan =
        launcher::makePlan(command, found.environment, work.path(), inspector, {}).plan;
    if (!plan.ok()) return plan.status();
    if (plan->steps.empty()) return absl::FailedPreconditionError(plan->why_whole);
    for (const launcher::Step& step : plan->steps) {
      if (step.tool) found.tools.emplace(*step.tool, step.command.front());
    }
    found.environment = plan->environment;
  }
  if (found.tools.empty())
    return absl::FailedPreconditionError("it names no tool that it would run");
  return found;
}

CompilerCheck check(const fs::path& compiler, const v1::DescribeResponse& daemon, bool is_private) {
  CompilerCheck result{.program = compiler, .tools = {}, .problem = {}};
  const absl::StatusOr<Programs> found = programsOf(compiler);
  if (!found.ok()) {
    result.problem = std::string(found.status().message());
    return result;
  }
  const auto digestOf = [&](const fs::path& file) {
    return is_private ? storage::Digest() : toolchain::digestOfFile(file);
  };
  for (const auto& [kind, program] : found->tools) {
    const auto tool = toolchain::identifyTool(kind, program, found->environment, digestOf);
    if (!tool.ok()) {
      result.problem = std::string(tool.status().message());
      continue;
    }
    if (const std::string name = disturbingVariable(kind, found->environment); !name.empty()) {
      result.problem = "$" + name + " is set";
    }
    const std::string digest = is_private ? "" : storage::toHex(tool->digest);
    const auto isListed = [&](const v1::Component& listed) {
      return listed.detail().ends_with(digest);
    };
    std::error_code gone;
    result.tools.push_back(
        {.kind = std::string(nameOf(kind)),
         .program = fs::weakly_canonical(program, gone),
         .digest = digest,
         .on_service = is_private || std::ranges::any_of(daemon.components(), isListed)});
  }
  return result;
}

}  // namespace

std::vector<CompilerCheck> checkCompilers(const v1::DescribeResponse& daemon, bool is_private) {
  const Environment environment = launcher::ownEnvironment();
  std::vector<CompilerCheck> checks;
  std::set<fs::path> seen;
  for (const std::string& name : compilerNames()) {
    const std::vector<fs::path> matches = launcher::programsNamed(name, environment);
    std::error_code gone;
    if (matches.empty()) continue;
    // ccache is one file under many names, and each stands for another compiler.
    const fs::path real = fs::weakly_canonical(matches.front(), gone);
    const bool is_clang = real.filename().native().starts_with("clang");
    if (!seen.insert(is_clang ? real : matches.front()).second) continue;
    checks.push_back(check(fs::absolute(matches.front(), gone), daemon, is_private));
  }
  return checks;
}

}  // namespace passmill::cli
