#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "compiler/driver/context/breadcrumb.h"
#include "compiler/worker/frame.h"
#include "compiler/worker/sandbox_kind.h"
#include "server/schedule/task.h"
#include "server/workers/toolchain_files.h"
#include "support/process.h"
#include "support/temporary_folder.h"
#include "support/unique_fd.h"

namespace passmill::server {

// Of the folders that workers and tools write in.
inline constexpr std::string_view kScratchPrefix = "passmill-worker-";

// How often a running job is checked. Each time wakes the daemon, which for a long job is most of
// what the daemon spends.
std::chrono::milliseconds watchInterval(const v1::Limits& limits);
uint64_t residentBytesOf(pid_t pid);
// Such as "signal 11, Segmentation fault".
std::string describeSignal(int signal);

// One passmill-worker. Destroying this kills it, and the tool that it may be running.
class WorkerProcess {
 public:
  struct Death {
    // By a signal that the worker cannot have caused itself.
    bool killed = false;
    // Such as "Segmentation fault".
    std::string cause;
  };

  // Returns before the process is ready. The process dies when the calling thread ends.
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> launch(const ToolchainFiles& files,
                                                               worker::SandboxKind sandbox);
  // Removes the scratch folders that daemons left when they were killed.
  static void removeAbandonedFolders();

  // Waits for the process to be ready, and asks `keep_waiting` at each watchInterval.
  absl::Status greet(const worker::KeepWaiting& keep_waiting);
  [[nodiscard]] const worker::Hello& hello() const { return hello_; }
  [[nodiscard]] const std::string& stamp() const { return files_.stamp; }
  [[nodiscard]] const ToolchainFiles& files() const { return files_; }

  // Asks `keep_waiting` at each watchInterval. After a failure the process is of no more use.
  std::optional<worker::JobResult> run(const Task& task, const worker::KeepWaiting& keep_waiting,
                                       const worker::MakeRoom& make_room);

  // Whether an idle process is still there, and its folder.
  [[nodiscard]] bool alive() const;
  // Of the process and its tool.
  [[nodiscard]] uint64_t residentBytes() const;
  [[nodiscard]] std::shared_ptr<const worker::Breadcrumb> breadcrumb() const { return breadcrumb_; }

  // Collects a process that has closed its socket.
  Death reap();

 private:
  WorkerProcess() = default;

  // A worker runs without one if none could be made. Few jobs need it.
  TemporaryFolder scratch_{kScratchPrefix};
  UniqueFd socket_;
  // Its standard output and standard error.
  UniqueFd output_;
  std::shared_ptr<const worker::Breadcrumb> breadcrumb_;
  worker::Hello hello_;
  ToolchainFiles files_;
  // Its /proc/PID/statm.
  UniqueFd sizes_;
  // Last, so that it has ended before its folder is removed.
  Process child_;
};

}  // namespace passmill::server
