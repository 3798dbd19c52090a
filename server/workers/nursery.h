#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "server/observe/metrics.h"
#include "server/settings/settings.h"
#include "server/workers/worker_process.h"

namespace passmill::server {

struct Toolchain {
  // What a worker reported, and the daemon's limits.
  v1::DescribeResponse description;
  std::string stamp;

  [[nodiscard]] const std::string& fingerprint() const { return description.toolchain(); }
};

// Starts worker processes, one ahead of need once the first was needed, and knows the toolchain
// that they have. It must outlive them.
class Nursery {
 public:
  using Clock = std::chrono::steady_clock;

  Nursery(const Settings& settings, Metrics& metrics);

  enum class Freshness : uint8_t {
    kNow,
    // The same, unless it is asked for hundreds of times a second: looking at the files costs more
    // than a hit does. It is then at most some milliseconds old.
    kRecent,
    // As it was last seen.
    kKnown,
  };

  // The toolchain that is on disk. When its files have changed, this waits for a new worker to
  // describe it.
  absl::StatusOr<std::shared_ptr<const Toolchain>> toolchain(
      Freshness freshness = Freshness::kRecent);

  // Whether the files that the process was started with are as they were.
  bool hasItsFiles(const WorkerProcess& process) {
    return finder_.stampOf(process.files().vendor_files) == process.stamp();
  }

  // A ready process, with the toolchain that is on disk.
  absl::StatusOr<std::unique_ptr<WorkerProcess>> take();

  // Starts a process if the toolchain has changed or the last start failed, which updates `health`.
  void probe();
  // Whether a job would get a process now. It does not wait for one that is starting.
  absl::Status health();
  // From now on, nobody waits for a process to start.
  void close() { closed_ = true; }
  // Whether the worker's program is another than the last that described a toolchain.
  bool workerWasReplaced();

 private:
  using Launch = absl::StatusOr<std::unique_ptr<WorkerProcess>>;

  void keepOneSpare(const std::stop_token& stop);
  Launch takeSpare();
  Launch takeBy(Clock::time_point deadline);
  Launch takeWorking(Clock::time_point deadline);
  void giveBack(std::unique_ptr<WorkerProcess> process);

  const Settings& settings_;
  Metrics& metrics_;
  ToolchainFinder finder_;
  std::atomic<bool> closed_ = false;

  // Never held while waiting.
  std::mutex health_mutex_;
  absl::Status last_take_;
  // Since when a process has been asked for, and none has started.
  std::optional<Clock::time_point> wanted_since_;
  // That of toolchain_.
  std::string described_stamp_;

  std::mutex toolchain_mutex_;
  std::shared_ptr<const Toolchain> toolchain_;
  // Each look at the files moves this on by one interval.
  Clock::time_point next_look_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool needed_ = false;
  std::optional<Launch> spare_;
  // The process that described the toolchain.
  std::unique_ptr<WorkerProcess> returned_;
  std::jthread launcher_;
};

}  // namespace passmill::server
