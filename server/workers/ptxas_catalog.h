#pragma once

#include <map>
#include <mutex>
#include <string>

#include "server/access/tenant.h"
#include "server/settings/settings.h"
#include "server/workers/tool_registry.h"

namespace passmill::server {

// Finds the ptxas that Options.ptxas asks for.
class PtxasCatalog {
 public:
  struct Choice {
    // Null for the workers' own.
    ToolRegistry::Entry tool;
    // What stands for it in the jobs' options, and so in their keys: "RELEASE DIGEST", or nothing.
    std::string name;
  };

  PtxasCatalog(const Settings& settings, ToolRegistry& tools)
      : settings_(settings), tools_(tools) {}

  // Of one release, the workers' own comes first, and then the order of --toolchain.
  absl::StatusOr<Choice> choose(const std::string& wanted, const Tenant& tenant,
                                const v1::DescribeResponse& known);

  // Such as "12.8". Empty if the tool is no ptxas, or does not say. It is asked once, in a sandbox.
  std::string releaseOf(const ToolRegistry::Entry& tool);

 private:
  absl::StatusOr<Choice> chooseByPath(const std::string& program, const Tenant& tenant);

  const Settings& settings_;
  ToolRegistry& tools_;
  std::mutex mutex_;
  std::map<storage::Digest, std::string> releases_;
};

}  // namespace passmill::server
