// Landlock or a mount namespace decides which files can be opened, and seccomp which system calls
// can be made. No allowed call acts on another process, so neither kind needs to hide them.
//
// Only the rights of Landlock's first ABI (Linux 5.13) are used, on every kernel, so there is one
// sandbox to reason about and to test. What later ABIs added (truncation, sockets, signals, ioctl)
// is denied by leaving those calls off the seccomp list.
#include "compiler/worker/sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>

#include "support/files.h"

namespace passmill::worker {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFirstAbiRights = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;

// What the dynamic loader needs to start ptxas.
constexpr const char* kLoaderCache = "/etc/ld.so.cache";
constexpr std::array kLibraryFolders = {"/lib64", "/usr/lib64", "/lib/" PASSMILL_MULTIARCH,
                                        "/usr/lib/" PASSMILL_MULTIARCH};
// The C library uses huge pages for a program's heap only if it can read these.
constexpr std::array kHugePageFacts = {"/sys/kernel/mm/transparent_hugepage/enabled",
                                       "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"};

// A name that this architecture lacks is skipped.
constexpr std::array kAllowedCalls = {
    // Descriptors that the process holds, and memory files.
    "close", "dup", "dup2", "dup3", "fstat", "fstatfs", "ftruncate", "lseek", "memfd_create",
    "pread64", "pwrite64", "read", "readv", "recvfrom", "sendto", "write", "writev",
    // The loader and the C library look at paths.
    "access", "faccessat", "faccessat2", "getcwd", "readlink", "readlinkat",
    // Nothing but the scratch folder can be changed.
    "rename", "renameat", "unlink", "unlinkat",
    // Memory.
    "brk", "madvise", "mmap", "mprotect", "mremap", "munmap",
    // Threads and programs.
    "arch_prctl", "execve", "exit", "exit_group", "futex", "restart_syscall", "rseq",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sched_get_priority_max",
    "sched_get_priority_min", "sched_getaffinity", "sched_yield", "set_robust_list",
    "set_tid_address", "sigaltstack", "wait4",
    // The time, and facts about this process.
    "clock_gettime", "clock_nanosleep", "getcpu", "getegid", "geteuid", "getgid", "getpid",
    "getppid", "getrandom", "getrusage", "gettid", "gettimeofday", "getuid", "nanosleep", "sysinfo",
    "time", "uname"};

Grants grantsFor(Sandbox::For user, std::span<const fs::path> programs,
                 const fs::path& scratch_folder) {
  Grants grants;
  grants.scratch_folder = scratch_folder;
  if (programs.empty()) return grants;
  grants.main_program = programs.front();
  grants.runnable.assign(programs.begin(), programs.end());
  grants.readable = {kLoaderCache};
  if (user == Sandbox::For::kWorker) {
    grants.runnable.insert(grants.runnable.end(), kLibraryFolders.begin(), kLibraryFolders.end());
    grants.readable.insert(grants.readable.end(), kHugePageFacts.begin(), kHugePageFacts.end());
  }
  return grants;
}

// Null on failure, with the cause in `fault`.
UniqueFd makeRuleset(const Grants& grants, std::string& fault) {
  landlock_ruleset_attr attributes{};
  attributes.handled_access_fs = kFirstAbiRights;
  UniqueFd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0)));
  if (!ruleset) {
    fault = "Landlock is not available (it needs Linux 5.13 or newer): " + lastError();
    return {};
  }

  constexpr uint64_t kRun = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE;
  std::map<std::string, uint64_t> rights = {
      {grants.scratch_folder, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
                                  LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE}};
  for (const fs::path& path : grants.readable) rights[path] = LANDLOCK_ACCESS_FS_READ_FILE;
  for (const fs::path& path : grants.runnable) rights[path] = kRun;
  for (const auto& [path, access] : rights) {
    const UniqueFd place(open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!place) continue;
    const landlock_path_beneath_attr rule{.allowed_access = access, .parent_fd = place.get()};
    if (syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
      fault = "Landlock refused a rule: " + lastError();
      return {};
    }
  }
  return ruleset;
}

// Empty on failure.
std::string compileFilter(Sandbox::For user) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), &seccomp_release);
  int status = filter ? 0 : -ENOMEM;
  const auto rule = [&](uint32_t action, const char* name,
                        std::initializer_list<scmp_arg_cmp> conditions) {
    const int call = seccomp_syscall_resolve_name(name);
    if (status == 0 && call >= 0) {
      status =
          seccomp_rule_add_array(filter.get(), action, call, conditions.size(), conditions.begin());
    }
  };
  const auto allowIf = [&](const char* name, unsigned argument, uint64_t mask, uint64_t value) {
    rule(SCMP_ACT_ALLOW, name, {{argument, SCMP_CMP_MASKED_EQ, mask, value}});
  };
  constexpr uint64_t kInt = 0xFFFFFFFF;

  for (const char* name : kAllowedCalls) rule(SCMP_ACT_ALLOW, name, {});
  // ptxas puts the size and the time of each file that its input names into the cubin, and Landlock
  // does not restrict these calls. With AT_EMPTY_PATH, they are the C library's fstat.
  const uint32_t by_path = user == Sandbox::For::kTool ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(ENOENT);
  for (const char* name : {"lstat", "stat"}) rule(by_path, name, {});
  for (const auto& [name, flags] : {std::pair("newfstatat", 3U), {"statx", 2U}}) {
    allowIf(name, flags, AT_EMPTY_PATH, AT_EMPTY_PATH);
    rule(by_path, name, {{flags, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0}});
  }
  // O_TRUNC empties a file that is opened for reading only, which the first ABI lets pass.
  for (const auto& [name, flags] : {std::pair("open", 1U), {"openat", 2U}}) {
    allowIf(name, flags, O_ACCMODE | O_TRUNC, O_RDONLY);
    allowIf(name, flags, O_ACCMODE, O_WRONLY);
    allowIf(name, flags, O_ACCMODE, O_RDWR);
  }
  // Not F_SETOWN, which sends signals.
  for (const int command : {F_GETFD, F_SETFD, F_GETFL}) allowIf("fcntl", 1, kInt, command);
  for (const int option : {PR_SET_PDEATHSIG, PR_SET_NAME}) allowIf("prctl", 0, kInt, option);
  // Threads only. The flags of clone3 are out of seccomp's sight; on ENOSYS, libc uses clone.
  allowIf("clone", 0, CLONE_THREAD, CLONE_THREAD);
  rule(SCMP_ACT_ERRNO(ENOSYS), "clone3", {});
  if (user == Sandbox::For::kWorker) {
    // For the spare ptxas.
    for (const char* name : {"chdir", "pipe2", "poll", "ppoll"}) rule(SCMP_ACT_ALLOW, name, {});
    rule(SCMP_ACT_ALLOW, "vfork", {});
    // The same, where the architecture has no call of that name.
    allowIf("clone", 0, kInt, CLONE_VM | CLONE_VFORK | SIGCHLD);
  } else {
    // It is confined before its descriptors are put in place. Before Linux 5.9, closing the
    // others takes a list of them.
    for (const char* name : {"close_range", "getdents64"}) rule(SCMP_ACT_ALLOW, name, {});
    allowIf("fcntl", 1, kInt, F_DUPFD_CLOEXEC);
  }
  // Reading this process's own limits.
  rule(SCMP_ACT_ALLOW, "prlimit64", {{0, SCMP_CMP_EQ, 0, 0}, {2, SCMP_CMP_EQ, 0, 0}});

  const UniqueFd file(memfd_create("filter", MFD_CLOEXEC));
  std::string program;
  const bool made = status == 0 && file && seccomp_export_bpf(filter.get(), file.get()) == 0 &&
                    lseek(file.get(), 0, SEEK_SET) == 0 && readAll(file.get(), program);
  return made ? program : "";
}

// Compiling one takes milliseconds.
const std::string& filterFor(Sandbox::For user) {
  static std::mutex mutex;
  static std::map<Sandbox::For, std::string> filters;
  const std::scoped_lock lock(mutex);
  std::string& filter = filters[user];
  if (filter.empty()) filter = compileFilter(user);
  return filter;
}

}  // namespace

void setResourceLimit(int resource, uint64_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min<rlim_t>(value, limit.rlim_max);
  setrlimit(resource, &limit);
}

void limitResources(uint64_t output_bytes) {
  constexpr uint64_t kMiB = uint64_t{1} << 20;
  setResourceLimit(RLIMIT_STACK, 64 * kMiB);
  setResourceLimit(RLIMIT_FSIZE, maxScratchFileBytes(output_bytes));
}

void volunteerForOomKiller() {
  const UniqueFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  writeAll(score.get(), "1000");
}

Sandbox::Sandbox(SandboxKind kind, For user, std::span<const fs::path> programs,
                 const fs::path& scratch_folder) {
  const Grants grants = grantsFor(user, programs, scratch_folder);
  if (kind == SandboxKind::kNamespaces) steps_ = stepsIntoNamespaces(grants);
  steps_.push_back(
      {"forgo new privileges", [] { return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0; }});
  if (kind == SandboxKind::kLandlock) {
    ruleset_ = makeRuleset(grants, fault_);
    steps_.push_back({"apply Landlock's rules", [ruleset = ruleset_.get()] {
                        return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
                      }});
  }

  const std::string& filter = filterFor(user);
  if (filter.empty() && fault_.empty()) fault_ = "seccomp is not available";
  const sock_fprog program{
      .len = static_cast<uint16_t>(filter.size() / sizeof(sock_filter)),
      .filter = reinterpret_cast<sock_filter*>(const_cast<char*>(filter.data()))};
  steps_.push_back({"apply the seccomp filter", [program] {
                      return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
                    }});
}

bool Sandbox::enter() {
  for (const SandboxStep& step : steps_) {
    failed_ = &step;
    if (!step.run()) return false;
  }
  failed_ = nullptr;
  return true;
}

std::string Sandbox::describeFailure() const {
  if (!fault_.empty()) return fault_;
  // What the kernel says then, "No space left on device", would mislead.
  const std::string cause = errno == ENOSPC ? "the host's limit for them is reached" : lastError();
  return "cannot " + (failed_ != nullptr ? failed_->action : "enter it") + ": " + cause;
}

}  // namespace passmill::worker
