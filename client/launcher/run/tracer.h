// A compiler's dependency file leaves out much: the headers that it looked for and did not find,
// response and config files, device libraries, plugins, and its own programs. So the launcher asks
// the kernel. A seccomp filter holds each system call that names a path until the tracer has noted
// it, and then lets it go on unchanged. It needs no privileges, and Linux 5.5.
//
// This is bookkeeping, not a sandbox: the programs are the user's own.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <linux/seccomp.h>

#include "client/launcher/run/trace.h"
#include "support/unique_fd.h"

namespace passmill::launcher {

// Puts the filter on the calling thread, for good, and so on all that it starts. Returns the
// descriptor on which the calls arrive, or null if this system has no such filters.
UniqueFd filterThisThread(Links links);

class Tracer {
 public:
  Tracer(Inspector& inspector, std::string work_folder, Trace& trace);

  // Takes one call that is waiting on the descriptor.
  void serve(int calls);

 private:
  struct Process {
    // It has asked for another program, which its next call will show.
    bool starting = false;
    bool interpreter = false;
    bool ignores_clock = false;
  };

  void note(const seccomp_notif& call);
  void noteStart(pid_t id, Process& process);
  void noteOpen(const std::string& path, uint64_t flags, const Process& process);
  void noteWrite(const std::string& path, uint64_t flags, const Process& process);
  void noteProgram(const std::string& path);
  void noteConnection(const seccomp_notif& call);
  void ask(Fact::Question question, const std::string& path);
  // Empty for a path that is of no interest.
  std::string pathAt(const seccomp_notif& call, int folder_argument, int path_argument);
  [[nodiscard]] bool isTimeZone(std::string_view path) const;
  void doubt(const std::string& why);

  Inspector& inspector_;
  const std::string work_folder_;
  Trace& trace_;
  std::string time_zone_;
  absl::flat_hash_map<pid_t, Process> processes_;
  // Some process has changed its working folder.
  bool moved_ = false;
};

}  // namespace passmill::launcher
