// What an operator must install to have a tool.
#pragma once

#include "client/launcher/cache/shelf.h"
#include "client/launcher/command.h"
#include "toolchain/tool.h"

namespace passmill::launcher {

// A maker and a number, such as "CUDA 13.0.88" or "ROCm 6.4.1", from what Clang or ptxas prints for
// --version. Empty if it has none.
std::string versionIn(std::string_view printed);

// It asks the tool, in `folder`, unless the shelf has its answer.
std::string versionOf(const toolchain::Tool& tool, const Environment& environment,
                      const std::filesystem::path& folder, Shelf shelf);

}  // namespace passmill::launcher
