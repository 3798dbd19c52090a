// A job that runs a toolchain's program. The daemon starts the program itself, in a sandbox that is
// made for this one run. A worker's sandbox is fixed when it starts, so a worker in between would
// have to be replaced for each new tool, and would copy every input once more.
#pragma once

#include <functional>
#include <memory>

#include "compiler/worker/frame.h"
#include "server/settings/settings.h"
#include "toolchain/tool.h"

namespace passmill::server {

struct ToolJob {
  std::shared_ptr<const toolchain::Tool> tool;
  // It has passed checkCall.
  toolchain::ToolCall call;
};

// Asked every few milliseconds, with the memory that the tool holds. False kills it.
using KeepRunning = std::function<bool(uint64_t resident_bytes)>;

// If the tool exits, the result's output is a serialized v1::ToolOutput. FAILED_PRECONDITION if the
// tool's files have changed, and CANCELLED if `keep_running` or `make_room` said so. That is asked
// with the size of what the tool wrote, before it is read.
absl::StatusOr<v1::Result> runTool(const ToolJob& job, const Settings& settings,
                                   const KeepRunning& keep_running,
                                   const worker::MakeRoom& make_room);

}  // namespace passmill::server
