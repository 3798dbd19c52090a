// The sandbox of a worker, and of a toolchain's program that the daemon starts. It needs no LLVM.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "compiler/worker/namespaces.h"
#include "compiler/worker/sandbox_kind.h"
#include "support/unique_fd.h"

namespace passmill::worker {

// Sets the soft limit, within the hard one.
void setResourceLimit(int resource, uint64_t value);

// The largest file that a job may write. Scratch files hold assembly and objects, which are larger
// than the output that they become.
inline uint64_t maxScratchFileBytes(uint64_t output_bytes) {
  return (2 * output_bytes) + (1 << 20);
}

// Limits those files, and the stack that LLVM's recursion may use.
void limitResources(uint64_t output_bytes);

// If the kernel runs out of memory, it should take this process and not the daemon.
void volunteerForOomKiller();

// A process in the sandbox can read and run `programs`, keep files in `scratch_folder`, and use
// memory files and the descriptors that it holds. It cannot touch any other file, the network or
// another process. With SandboxKind::kContainer, it can touch the files that its user can.
class Sandbox {
 public:
  enum class For : uint8_t {
    // It may start the programs as its children, with the system's shared libraries.
    kWorker,
    // It has no children. `programs` starts with its own, and includes its libraries.
    kTool,
    // The same, for ptxas. Like a worker, it learns no file's size or time by a path. cicc and
    // Clang do not run without that, but they record neither.
    kPtxas,
  };

  Sandbox(SandboxKind kind, For user, std::span<const std::filesystem::path> programs,
          const std::filesystem::path& scratch_folder);

  // What this machine lacks for it, if that shows before it is entered.
  [[nodiscard]] const std::string& fault() const { return fault_; }

  // Confines this process, which has one thread, and its children for good. It only makes system
  // calls, so the child of vfork may call it. After a fault it returns false.
  [[nodiscard]] bool enter();
  // Why that failed, while errno is as it left it.
  [[nodiscard]] std::string describeFailure() const;
  [[nodiscard]] bool failedToEnter() const { return failed_ != nullptr; }

 private:
  std::string fault_;
  // Landlock's.
  UniqueFd ruleset_;
  std::vector<SandboxStep> steps_;
  const SandboxStep* failed_ = nullptr;
};

}  // namespace passmill::worker
