#include "server/workers/tool_registry.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <set>

#include "server/observe/log.h"
#include "support/environment.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;
using toolchain::ToolKind;

constexpr auto kScanInterval = std::chrono::seconds(1);

// Under the root of CUDA, Debian's CUDA, LLVM, a conda environment, or ROCm.
constexpr std::array kFolders = {"bin", "nvvm/bin", "lib/nvidia-cuda-toolkit/bin", "llvm/bin",
                                 "lib/llvm/bin"};

// Clang's may have a version, as in clang-19. Triton has a second ptxas for the newest chips.
std::optional<ToolKind> kindOfFile(const std::string& name) {
  if (name == "ptxas-blackwell") return ToolKind::kPtxas;
  constexpr std::string_view kVersioned = "clang-";
  if (name.starts_with(kVersioned) &&
      name.find_first_not_of("0123456789.", kVersioned.size()) == std::string::npos) {
    return ToolKind::kClang;
  }
  return toolchain::kindNamed(name);
}

// Each file once, under the first of its names.
std::vector<std::pair<ToolKind, fs::path>> programsUnder(const fs::path& root) {
  std::vector<std::pair<ToolKind, fs::path>> programs;
  std::error_code error;
  for (const char* folder : kFolders) {
    for (fs::directory_iterator file(root / folder, error), end; file != end;
         file.increment(error)) {
      if (const auto kind = kindOfFile(file->path().filename()))
        programs.emplace_back(*kind, *file);
    }
  }
  std::ranges::sort(programs);
  std::set<fs::path> seen;
  std::erase_if(programs, [&](const auto& program) {
    return !seen.insert(fs::weakly_canonical(program.second, error)).second;
  });
  return programs;
}

bool isCurrent(const ToolRegistry::Entry& tool) {
  return toolchain::stampOf(tool->files) == tool->stamp;
}

absl::StatusOr<ToolRegistry::Entry> identify(ToolKind kind, const fs::path& program) {
  const std::array environment = {"LD_LIBRARY_PATH=" + environmentVariable("LD_LIBRARY_PATH")};
  auto tool = toolchain::identifyTool(kind, program, environment, toolchain::digestOfFile);
  if (!tool.ok()) return tool.status();
  logInfo("tool", {{"kind", toolchain::nameOf(kind)},
                   {"program", program.native()},
                   {"digest", storage::toHex(tool->digest)}});
  return std::make_shared<const toolchain::Tool>(*std::move(tool));
}

}  // namespace

absl::Status ToolRegistry::load() {
  const std::scoped_lock lock(scan_mutex_);
  return scan();
}

absl::Status ToolRegistry::scan() {
  const bool first = next_scan_ == Clock::time_point();
  std::vector<Entry> before = known();
  std::erase_if(before, std::not_fn(isCurrent));
  std::vector<Entry> now;
  absl::Status status;
  for (const fs::path& root : roots_) {
    const size_t elsewhere = now.size();
    std::string why = "it has no nvvm/bin/cicc, bin/ptxas or bin/clang";
    for (const auto& [kind, program] : programsUnder(root)) {
      const auto same = std::ranges::find(before, program, &toolchain::Tool::program);
      const absl::StatusOr<Entry> tool = same != before.end() ? *same : identify(kind, program);
      if (tool.ok()) {
        now.push_back(*tool);
        continue;
      }
      why = std::string(tool.status().message());
      if (first) logWarning("tool left out", {{"cause", why}});
    }
    if (now.size() > elsewhere) continue;
    status.Update(absl::InvalidArgumentError(
        absl::StrCat("--toolchain ", root.native(), " holds no tool: ", why)));
  }
  next_scan_ = Clock::now() + kScanInterval;
  const std::scoped_lock lock(mutex_);
  tools_ = std::move(now);
  return status;
}

std::vector<ToolRegistry::Entry> ToolRegistry::known() {
  const std::scoped_lock lock(mutex_);
  return tools_;
}

std::vector<ToolRegistry::Entry> ToolRegistry::all() {
  if (const std::unique_lock lock(scan_mutex_, std::try_to_lock); lock) {
    if (Clock::now() >= next_scan_ || !std::ranges::all_of(known(), isCurrent))
      scan().IgnoreError();
  }
  std::vector<Entry> tools = known();
  std::erase_if(tools, std::not_fn(isCurrent));
  return tools;
}

ToolRegistry::Entry ToolRegistry::find(ToolKind kind, const storage::Digest& digest) {
  const auto among = [&](const std::vector<Entry>& tools) {
    const auto found = std::ranges::find_if(tools, [&](const Entry& tool) {
      return tool->kind == kind && tool->digest == digest && isCurrent(tool);
    });
    return found == tools.end() ? nullptr : *found;
  };
  const Entry tool = among(known());
  return tool ? tool : among(all());
}

absl::StatusOr<ToolRegistry::Entry> ToolRegistry::findByPath(ToolKind kind,
                                                             const fs::path& program) {
  const std::scoped_lock lock(by_path_mutex_);
  const std::pair key(kind, program);
  if (const auto seen = by_path_.find(key); seen != by_path_.end() && isCurrent(seen->second))
    return seen->second;
  absl::StatusOr<Entry> tool = identify(kind, program);
  if (tool.ok()) by_path_[key] = *tool;
  return tool;
}

// Without authentication, the admins are the daemon's own user and root.
absl::Status checkMayNamePaths(const Settings& settings, const Tenant& tenant) {
  if (settings.is_private && tenant.admin) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "only a private daemon takes a tool by its path, from its user");
}

}  // namespace passmill::server
