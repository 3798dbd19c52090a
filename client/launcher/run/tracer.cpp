#include "client/launcher/run/tracer.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "support/environment.h"
#include "support/files.h"
#include "support/process.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

enum class Act : uint8_t {
  kOpen,
  kOpenHow,
  kCreate,
  kLook,
  kReadLink,
  kRun,
  kRemove,
  kRename,
  kMove,
  // It changes something that a result cannot hold, such as a folder or a link.
  kAlter,
  kConnect,
  kDetach,
  // It reaches files without a call that shows their names.
  kHide,
};

constexpr int kNoArgument = -1;

struct Call {
  int number;
  Act act;
  // Which arguments are the folder's descriptor and the path.
  int folder = kNoArgument;
  int path = kNoArgument;
  // Which argument has AT_EMPTY_PATH when the call is only about a descriptor.
  int flags = kNoArgument;
};

constexpr auto kCalls = std::to_array<Call>({
    {SYS_readlink, Act::kReadLink, kNoArgument, 0},
    {SYS_openat, Act::kOpen, 0, 1},
    {SYS_newfstatat, Act::kLook, 0, 1, 3},
    {SYS_statx, Act::kLook, 0, 1, 2},
    {SYS_stat, Act::kLook, kNoArgument, 0},
    {SYS_lstat, Act::kLook, kNoArgument, 0},
    {SYS_access, Act::kLook, kNoArgument, 0},
    {SYS_faccessat, Act::kLook, 0, 1},
    {SYS_faccessat2, Act::kLook, 0, 1},
    {SYS_readlinkat, Act::kReadLink, 0, 1},
    {SYS_open, Act::kOpen, kNoArgument, 0},
    {SYS_openat2, Act::kOpenHow, 0, 1},
    {SYS_creat, Act::kCreate, kNoArgument, 0},
    {SYS_execve, Act::kRun, kNoArgument, 0},
    {SYS_execveat, Act::kRun, 0, 1},
    {SYS_unlink, Act::kRemove, kNoArgument, 0},
    {SYS_unlinkat, Act::kRemove, 0, 1},
    {SYS_rename, Act::kRename, kNoArgument, 1},
    {SYS_renameat, Act::kRename, 2, 3},
    {SYS_renameat2, Act::kRename, 2, 3},
    {SYS_chdir, Act::kMove},
    {SYS_fchdir, Act::kMove},
    {SYS_mkdir, Act::kAlter, kNoArgument, 0},
    {SYS_mkdirat, Act::kAlter, 0, 1},
    {SYS_link, Act::kAlter, kNoArgument, 1},
    {SYS_linkat, Act::kAlter, 2, 3},
    {SYS_symlink, Act::kAlter, kNoArgument, 1},
    {SYS_symlinkat, Act::kAlter, 1, 2},
    {SYS_connect, Act::kConnect},
    {SYS_setsid, Act::kDetach},
    {SYS_chroot, Act::kHide},
    {SYS_setns, Act::kHide},
    {SYS_mount, Act::kHide},
    {SYS_io_uring_setup, Act::kHide},
});

// From Linux 5.19 and 6.6, which are newer than some systems' headers.
constexpr unsigned kWaitKillably = 1U << 5;
constexpr unsigned long kSetFlags = SECCOMP_IOW(4, uint64_t);
constexpr unsigned long kWakeOnThisCpu = 1;

constexpr sock_filter load(size_t offset) {
  return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
}
constexpr sock_filter kHold = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
constexpr sock_filter kPass = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

std::vector<sock_filter> makeFilter(Links links) {
  std::vector<sock_filter> filter = {load(offsetof(seccomp_data, arch)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
                                     kHold, load(offsetof(seccomp_data, nr))};
  for (const Call& call : kCalls) {
    if (call.act == Act::kReadLink && links != Links::kTraced) continue;
    const uint8_t length = call.flags == kNoArgument ? 1 : 4;
    filter.push_back(
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(call.number), 0, length));
    if (call.flags != kNoArgument) {
      filter.insert(filter.end(),
                    {load(offsetof(seccomp_data, args) + (sizeof(uint64_t) * call.flags)),
                     BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_EMPTY_PATH, 0, 1), kPass});
    }
    filter.push_back(kHold);
  }
  filter.push_back(kPass);
  return filter;
}

// As much as can be read, up to the end of the page.
size_t readMemory(pid_t process, uint64_t address, std::span<char> into) {
  constexpr size_t kPageBytes = 4096;
  const size_t size = std::min(into.size(), kPageBytes - (address % kPageBytes));
  const iovec here{into.data(), size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return static_cast<size_t>(
      std::max<ssize_t>(process_vm_readv(process, &here, 1, &there, 1, 0), 0));
}

std::optional<std::string> readString(pid_t process, uint64_t address) {
  std::string text;
  for (std::array<char, 256> piece{}; text.size() < PATH_MAX;) {
    const size_t size = readMemory(process, address + text.size(), piece);
    if (size == 0) break;
    const size_t length = strnlen(piece.data(), size);
    text.append(piece.data(), length);
    if (length < size) return text;
  }
  return std::nullopt;
}

std::vector<std::string> readList(const std::string& file) {
  std::vector<std::string> words = absl::StrSplit(readFile(file).value_or(""), '\0');
  words.pop_back();
  return words;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

constexpr auto kInterpreters = std::to_array<std::string_view>(
    {"sh", "bash", "dash", "zsh", "busybox", "perl", "python", "tee"});
// They compile on a server, or start one that would outlive the trace.
constexpr auto kServers = std::to_array<std::string_view>({"sccache", "distcc", "icecc", "sudo"});
// Such as for --offload-arch=native.
constexpr auto kGpus = std::to_array<std::string_view>(
    {"/dev/kfd", "/dev/nvidia", "/dev/dri", "/sys/class/kfd", "/sys/devices/virtual/kfd",
     "/sys/bus/pci", "/proc/driver/nvidia"});
// Of the loader's cache, only the entries for the libraries that were looked for become facts.
constexpr auto kNotInputs = std::to_array<std::string_view>(
    {"/proc/", "/sys/", "/dev/null", "/dev/tty", "/dev/pts/", "/dev/stdout", "/dev/stderr",
     "/dev/urandom", "/dev/random", "/dev/zero", "/etc/ld.so.cache", "/etc/passwd",
     "/etc/nsswitch.conf"});
constexpr auto kOwnDescriptors =
    std::to_array<std::string_view>({"/dev/stdin", "/dev/fd/", "/proc/self/fd/"});

}  // namespace

UniqueFd filterThisThread(Links links) {
  std::vector<sock_filter> filter = makeFilter(links);
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  // Older kernels would otherwise turn off speculation, and slow the compiler.
  constexpr unsigned kFlags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  for (const unsigned flags : {kFlags | kWaitKillably, kFlags}) {
    UniqueFd calls(
        static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)));
    if (!calls) continue;
    ioctl(calls.get(), kSetFlags, kWakeOnThisCpu);
    return calls;
  }
  return {};
}

Tracer::Tracer(Inspector& inspector, std::string work_folder, Trace& trace)
    : inspector_(inspector),
      work_folder_(std::move(work_folder)),
      trace_(trace),
      time_zone_(environmentVariable("TZ")) {
  if (time_zone_.starts_with(':')) time_zone_.erase(0, 1);
}

void Tracer::serve(int calls) {
  seccomp_notif call{};
  if (ioctl(calls, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
  // The thread that started the command is filtered too.
  if (processes_.contains(static_cast<pid_t>(call.pid)) ||
      syscall(SYS_tgkill, getpid(), call.pid, 0) != 0) {
    note(call);
  }
  seccomp_notif_resp reply{.id = call.id, .val = 0, .error = 0, .flags = 0};
  reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  if (trace_.stopped.empty() &&
      (ioctl(calls, SECCOMP_IOCTL_NOTIF_SEND, &reply) == 0 || errno != EINVAL)) {
    return;
  }
  reply.flags = 0;
  reply.error = -ENOSYS;
  ioctl(calls, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

void Tracer::note(const seccomp_notif& call) {
  const auto id = static_cast<pid_t>(call.pid);
  const auto* known = std::ranges::find(kCalls, call.data.nr, &Call::number);
  if (call.data.arch != AUDIT_ARCH_X86_64 || known == kCalls.end()) {
    trace_.stopped = "a program is not for x86-64";
    return;
  }
  Process& process = processes_[id];
  if (process.starting) noteStart(id, process);
  const std::string path =
      known->path == kNoArgument ? "" : pathAt(call, known->folder, known->path);
  process.starting = known->act == Act::kRun && access(path.c_str(), X_OK) == 0;
  if (known->path != kNoArgument && path.empty()) return;
  uint64_t flags = call.data.args[known->path + 1];
  switch (known->act) {
    case Act::kOpenHow:
      readMemory(id, flags, {reinterpret_cast<char*>(&flags), sizeof flags});
      [[fallthrough]];
    case Act::kOpen:
      if ((flags & O_ACCMODE) == O_RDONLY) trace_.last_to_ask = id;
      noteOpen(path, flags, process);
      break;
    case Act::kLook:
      trace_.last_to_ask = id;
      // The folders above the work folder are there, and another machine has others.
      if (!work_folder_.starts_with(path + '/')) ask(Fact::QUESTION_KIND, path);
      break;
    case Act::kReadLink:
      ask(Fact::QUESTION_LINK, path);
      break;
    case Act::kRun:
      noteProgram(path);
      break;
    case Act::kRename:
      if (const std::string from = pathAt(call, known->folder == kNoArgument ? kNoArgument : 0,
                                          known->folder == kNoArgument ? 0 : 1);
          !from.empty() && !trace_.changed.contains(from)) {
        doubt("it renames " + from);
      }
      [[fallthrough]];
    case Act::kCreate:
    case Act::kRemove:
      noteWrite(path, O_TRUNC, process);
      break;
    case Act::kMove:
      moved_ = true;
      break;
    case Act::kAlter:
      if (!exists(path)) doubt("it makes " + path);
      break;
    case Act::kConnect:
      noteConnection(call);
      break;
    case Act::kDetach:
    case Act::kHide:
      trace_.stopped = "the compiler starts a server or a container";
      break;
  }
}

std::string Tracer::pathAt(const seccomp_notif& call, int folder_argument, int path_argument) {
  const auto id = static_cast<pid_t>(call.pid);
  const std::optional<std::string> spelt = readString(id, call.data.args[path_argument]);
  if (!spelt && call.data.args[path_argument] != 0) doubt("the paths that it uses cannot be read");
  std::string path = spelt.value_or("");
  // Bazel's name for the working folder.
  if (constexpr std::string_view kHere = "/proc/self/cwd/"; path.starts_with(kHere)) {
    path.replace(0, kHere.size(), "./");
  }
  const int folder =
      folder_argument == kNoArgument ? AT_FDCWD : static_cast<int>(call.data.args[folder_argument]);
  if (!path.empty() && !path.starts_with('/') && (moved_ || folder != AT_FDCWD)) {
    std::error_code error;
    const fs::path base = fs::read_symlink(
        absl::StrCat("/proc/", id, folder == AT_FDCWD ? "/cwd" : absl::StrCat("/fd/", folder)),
        error);
    if (!fs::equivalent(base, ".", error)) path = base / path;
  }
  if (startsWithAny(path, kGpus)) {
    doubt("it asks which GPUs this machine has");
    return "";
  }
  const bool ignored = startsWithAny(path, kNotInputs) && !startsWithAny(path, kOwnDescriptors);
  return ignored || path.starts_with(work_folder_) ? "" : path;
}

void Tracer::noteStart(pid_t id, Process& process) {
  const std::string about = absl::StrCat("/proc/", id, "/");
  std::error_code gone;
  Started started{
      .process = id,
      .ancestors = {},
      .program = fs::read_symlink(about + "exe", gone),
      .arguments = readList(about + "cmdline"),
      .environment = readList(about + "environ"),
      .folder = fs::read_symlink(about + "cwd", gone),
      .streams = {fs::read_symlink(about + "fd/1", gone), fs::read_symlink(about + "fd/2", gone)}};
  for (pid_t up = parentOf(id); up > 1 && up != getpid(); up = parentOf(up)) {
    started.ancestors.push_back(up);
  }
  const std::string name = started.program.filename();
  process.interpreter = startsWithAny(name, kInterpreters);
  // These read the clock as they start, but expand no macros. ccache is turned off.
  process.ignores_clock = name == "cicc" || name == "cudafe++" || name == "ccache";
  ask(Fact::QUESTION_CONTENTS, started.program);
  trace_.started.push_back(std::move(started));
}

void Tracer::noteOpen(const std::string& path, uint64_t flags, const Process& process) {
  if (startsWithAny(path, kOwnDescriptors)) {
    // Process substitution within a wrapper looks the same, and loses nothing by running locally.
    if ((flags & O_ACCMODE) == O_RDONLY) trace_.stopped = path + " is not a plain file";
  } else if ((flags & O_PATH) != 0 || (flags & O_TMPFILE) == O_TMPFILE) {
    ask(Fact::QUESTION_KIND, path);
  } else if ((flags & O_DIRECTORY) != 0) {
    ask(Fact::QUESTION_NAMES, path);
  } else if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT) != 0) {
    noteWrite(path, flags, process);
  } else if (isTimeZone(path)) {
    // A compiler looks the zone up only when it expands one of these macros.
    if (!process.ignores_clock) doubt("it reads the clock, as __DATE__ and __TIME__ do");
  } else {
    ask(Fact::QUESTION_CONTENTS, path);
    if (process.interpreter) trace_.scripts.insert(path);
  }
}

void Tracer::noteWrite(const std::string& path, uint64_t flags, const Process& process) {
  if (trace_.changed.contains(path)) return;
  // A wrapper's log.
  if ((flags & O_APPEND) != 0 && process.interpreter) return;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    trace_.stopped = path + " is not a plain file";
  } else if (fs::exists(status) &&
             ((flags & (O_TRUNC | O_EXCL)) == 0 ||
              trace_.questions.contains(std::pair(Fact::QUESTION_CONTENTS, path)))) {
    doubt("it both reads and writes " + path);
  } else if ((flags & O_APPEND) != 0 &&
             !trace_.questions.contains(std::pair(Fact::QUESTION_KIND, path))) {
    // For -MJ, Clang looks for an old file first, to remove it.
    doubt("it appends to " + path);
  }
  trace_.changed.insert(path);
}

void Tracer::noteProgram(const std::string& path) {
  ask(Fact::QUESTION_CONTENTS, path);
  std::error_code missing;
  const fs::path real = fs::canonical(path, missing);
  // Two installations may have the same bytes here, and each finds the rest from where it really
  // is.
  if (!missing && real != path) ask(Fact::QUESTION_REAL_PATH, path);
  const std::string name = real.filename();
  if (std::ranges::count(kServers, name) > 0) trace_.stopped = "the compiler runs " + name;
}

void Tracer::noteConnection(const seccomp_notif& call) {
  sockaddr_un address{};
  readMemory(
      static_cast<pid_t>(call.pid), call.data.args[1],
      {reinterpret_cast<char*>(&address), std::min<size_t>(call.data.args[2], sizeof address - 1)});
  // The C library asks these for the user's name.
  constexpr auto kNameServices = std::to_array<std::string_view>(
      {"/var/run/nscd/", "/run/nscd/", "/var/lib/sss/", "/run/systemd/userdb/"});
  if (address.sun_family != AF_UNIX || !startsWithAny(address.sun_path, kNameServices)) {
    trace_.stopped = "the compiler talks to a server";
  }
}

void Tracer::ask(Fact::Question question, const std::string& path) {
  if (trace_.changed.contains(path) || startsWithAny(path, kOwnDescriptors)) return;
  if (trace_.questions.emplace(question, path).second && !inspector_.notice(question, path)) {
    trace_.stopped = path + " is not a plain file";
  }
}

bool Tracer::isTimeZone(std::string_view path) const {
  return path == "/etc/localtime" || path.find("/zoneinfo/") != std::string_view::npos ||
         (!time_zone_.empty() && path.ends_with(time_zone_));
}

void Tracer::doubt(const std::string& why) {
  if (trace_.doubt.empty()) trace_.doubt = why;
}

}  // namespace passmill::launcher
