#include "server/workers/ptxas_catalog.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "compiler/resolve/target_names.h"
#include "passmill/v1/build.pb.h"
#include "server/workers/tool_process.h"
#include "support/cuda_roots.h"
#include "support/text.h"

namespace passmill::server {
namespace {

PtxasCatalog::Choice choiceOf(const ToolRegistry::Entry& tool, const std::string& release) {
  return {.tool = tool, .name = release + " " + storage::toHex(tool->digest)};
}

}  // namespace

absl::StatusOr<PtxasCatalog::Choice> PtxasCatalog::choose(const std::string& wanted,
                                                          const Tenant& tenant,
                                                          const v1::DescribeResponse& known) {
  if (wanted.starts_with('/')) return chooseByPath(wanted, tenant);
  std::set<std::string> releases;
  for (const v1::Component& own : known.components()) {
    if (own.name() == "ptxas" && own.found()) releases.insert(own.version());
  }
  if (releases.contains(wanted)) return Choice();
  for (const ToolRegistry::Entry& tool : tools_.all()) {
    const std::string release = releaseOf(tool);
    if (release == wanted) return choiceOf(tool, release);
    if (!release.empty()) releases.insert(release);
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the service has no ptxas of CUDA ", resolve::excerpt(wanted),
                   releases.empty() ? "" : ", only of " + absl::StrJoin(releases, " and "),
                   settings_.is_private ? "; give the path of one" : " (passmilld --toolchain)"));
}

absl::StatusOr<PtxasCatalog::Choice> PtxasCatalog::chooseByPath(const std::string& program,
                                                                const Tenant& tenant) {
  if (absl::Status allowed = checkMayNamePaths(settings_, tenant); !allowed.ok()) return allowed;
  const absl::StatusOr<ToolRegistry::Entry> tool =
      tools_.findByPath(toolchain::ToolKind::kPtxas, program);
  if (!tool.ok())
    return absl::InvalidArgumentError(validUtf8(std::string(tool.status().message())));
  const std::string release = releaseOf(*tool);
  if (!release.empty()) return choiceOf(*tool, release);
  return absl::InvalidArgumentError(program + " is not the ptxas of CUDA 11 or newer");
}

std::string PtxasCatalog::releaseOf(const ToolRegistry::Entry& tool) {
  if (tool->kind != toolchain::ToolKind::kPtxas) return "";
  if (const std::scoped_lock lock(mutex_); releases_.contains(tool->digest))
    return releases_[tool->digest];

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const absl::StatusOr<v1::Result> run = runTool(
      {.tool = tool, .call = {.arguments = {"--version"}, .inputs = {}, .outputs = {}}}, settings_,
      [&](uint64_t) { return std::chrono::steady_clock::now() < deadline; },
      [](size_t) { return true; });
  // The cause may pass, so it is asked again the next time.
  v1::ToolOutput printed;
  if (!run.ok() || run->output().empty() || !printed.ParseFromString(run->output())) return "";
  const std::scoped_lock lock(mutex_);
  return releases_[tool->digest] = releaseOfPtxas(printed.standard_output());
}

}  // namespace passmill::server
