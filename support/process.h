// Starting other programs. It is safe among threads, and inside the worker's sandbox.
//
//   Process ptxas = Process::start(
//       {.arguments = {"/usr/bin/ptxas", "--version"}, .descriptors = {{STDOUT_FILENO, log}}});
//   if (ptxas && ptxas.wait().ok()) ...
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace passmill {

// A variable with which the C library keeps the memory that a compiler frees. A short compile
// otherwise spends part of its time giving pages back and faulting them in again.
inline constexpr const char* kKeepFreedMemory =
    "GLIBC_TUNABLES=glibc.malloc.top_pad=0x1000000:glibc.malloc.mmap_threshold=0x2000000:"
    "glibc.malloc.trim_threshold=0x10000000";

// What a new process runs, and what it starts with. All that is not said here is inherited.
struct ProcessSpec {
  enum class Group : uint8_t { kInherited, kOwn, kOwnSession };

  // The first is the program.
  std::vector<std::string> arguments;
  // Whether the program is found as by a shell, on this process's PATH.
  bool search_path = false;
  // All of its variables, as NAME=VALUE.
  std::optional<std::vector<std::string>> environment = {};
  std::filesystem::path folder = {};

  // From a descriptor of the child to the one of ours that it is a copy of.
  std::map<int, int> descriptors = {};
  // Whether those above the highest of these are closed, even without FD_CLOEXEC.
  bool close_others = false;

  Group group = Group::kInherited;
  // It starts with no signal blocked. It ignores those that we ignore, as under nohup, apart from
  // SIGPIPE and SIGXFSZ, which a program ignores for its own sake. With this, it ignores none.
  bool reset_ignored_signals = false;
  // What it gets if it is still running when its Process is destroyed.
  int stop_signal = SIGKILL;
  // Whether it also gets that when the thread that started it ends, however that ends.
  bool stop_with_thread = false;
  // The child calls it while it still has our descriptors. It runs in our memory, so it may only
  // make system calls. With false, and the cause in errno, the start fails.
  std::function<bool()> before_exec = {};
};

struct ProcessStatus {
  // What it passed to exit. -1 if a signal ended it, it never ran, or other code waited for it.
  int code = -1;
  // The signal that ended it, or 0.
  int signal = 0;

  [[nodiscard]] bool ok() const { return code == 0; }
};

// A child of this process. Destroying this stops the child and waits for it.
class Process {
 public:
  // Returns once the program is loaded. On failure it is null, and errno says why.
  static Process start(const ProcessSpec& spec);

  Process() = default;
  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  explicit operator bool() const { return id_ > 0; }
  [[nodiscard]] pid_t id() const { return id_; }

  // Signals it, with all of its group if that is its own. Does nothing once it has been waited for.
  void kill(int signal) const;
  ProcessStatus wait();
  // Nothing if it is still running.
  std::optional<ProcessStatus> poll();

 private:
  Process(pid_t id, const ProcessSpec& spec);
  void collect(int wait_flags);

  pid_t id_ = 0;
  bool leads_group_ = false;
  int stop_signal_ = 0;
  // Nothing while there is a child to wait for.
  std::optional<ProcessStatus> status_ = ProcessStatus{};
};

// Of any process. 0 if it is gone.
pid_t parentOf(pid_t process);

// Replaces this process with the one described. If it returns, errno says why.
void replaceProcess(const ProcessSpec& spec);

}  // namespace passmill
