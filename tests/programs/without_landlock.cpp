// Runs a program as on Linux 4.18, which has neither Landlock nor any other of the later system
// calls: pidfd_open, clone3, close_range, openat2, faccessat2 and so on.
#include <seccomp.h>
#include <unistd.h>

#include <cerrno>

int main(int /*argc*/, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  // Those added since have numbers in this range, on every architecture.
  constexpr int kFirst = 424;
  constexpr int kEnd = 512;
  for (int call = kFirst; call < kEnd; ++call) {
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0) != 0) return 127;
  }
  if (seccomp_load(filter) == 0) execvp(argv[1], argv + 1);
  return 127;
}
