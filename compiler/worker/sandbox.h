// The sandbox of a worker, and of a toolchain's program that the daemon starts. It needs no LLVM.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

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
// another process.
class Sandbox {
 public:
  enum class For : uint8_t {
    // It may start the programs as its children, with the system's shared libraries.
    kWorker,
    // It has no children. `programs` includes its libraries.
    kTool,
  };

  Sandbox(For user, std::span<const std::filesystem::path> programs,
          const std::filesystem::path& scratch_folder);

  // What this machine lacks for it, if anything.
  [[nodiscard]] const std::string& fault() const { return fault_; }

  // Confines this process and its children for good, as far as the machine allows: half a sandbox
  // is better than none, for a private daemon. It only makes system calls, so the child of vfork
  // may call it. If it returns false, errno says why.
  [[nodiscard]] bool enter() const;

 private:
  std::string fault_;
  // Landlock's. Null after a fault.
  UniqueFd ruleset_;
  // seccomp's program. Empty after a fault.
  const std::string& filter_;
};

}  // namespace passmill::worker
