// Runs a program as on a kernel without Landlock.
#include <seccomp.h>
#include <unistd.h>

#include <cerrno>

int main(int /*argc*/, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
  if (seccomp_load(filter) == 0) execv(argv[1], argv + 1);
  return 127;
}
