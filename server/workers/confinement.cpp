#include "server/workers/confinement.h"

#include <absl/strings/str_cat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <map>
#include <mutex>

#include "compiler/worker/sandbox.h"
#include "server/observe/log.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace passmill::server {
namespace {

using worker::SandboxKind;

constexpr const char* kOrContainer =
    ", or --sandbox container if the daemon's container is itself a sandbox, such as gVisor, and "
    "serves one cache namespace";
constexpr const char* kWithoutLandlock =
    "Start passmilld with --sandbox namespaces, which is as strong";
constexpr const char* kWithoutNamespaces =
    "The host must allow user namespaces: see the sysctls user.max_user_namespaces, "
    "kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns, and a "
    "container's seccomp and AppArmor profiles. Otherwise use --sandbox landlock on Linux 5.13 or "
    "newer";

// A child enters the sandbox and exits. Empty if that works.
std::string trySandbox(SandboxKind kind) {
  worker::Sandbox sandbox(kind, worker::Sandbox::For::kTool, {}, {});
  if (!sandbox.fault().empty()) return sandbox.fault();
  Process child =
      Process::start({.arguments = {""}, .before_exec = [&] {
                        return syscall(SYS_exit_group, sandbox.enter() ? 0 : errno) == 0;
                      }});
  if (!child) return "cannot start a process: " + lastError();
  const ProcessStatus status = child.wait();
  if (status.ok()) return "";
  // A seccomp filter around the daemon may kill the caller of what it forbids.
  errno = status.signal != 0 ? EPERM : status.code;
  return sandbox.describeFailure();
}

const std::string& faultOfSandbox(SandboxKind kind) {
  static std::mutex mutex;
  static std::map<SandboxKind, std::string> faults;
  const std::scoped_lock lock(mutex);
  const auto known = faults.find(kind);
  return (known != faults.end() ? known : faults.emplace(kind, trySandbox(kind)).first)->second;
}

SandboxKind bestSandbox(SandboxKind preferred) {
  for (const SandboxKind kind : {preferred, SandboxKind::kLandlock, SandboxKind::kNamespaces}) {
    if (kind != SandboxKind::kContainer && faultOfSandbox(kind).empty()) return kind;
  }
  return SandboxKind::kContainer;
}

}  // namespace

Confinement confinementFor(const Settings& settings) {
  const bool in_container = settings.sandbox == SandboxKind::kContainer;
  Confinement chosen;
  chosen.kind =
      in_container || settings.is_private ? bestSandbox(settings.sandbox) : settings.sandbox;
  const std::string& fault = faultOfSandbox(chosen.kind);
  if (chosen.kind == SandboxKind::kContainer) {
    chosen.optional = !fault.empty();
    chosen.lack = absl::StrCat(faultOfSandbox(SandboxKind::kLandlock), "; ",
                               faultOfSandbox(SandboxKind::kNamespaces));
    chosen.description = fault.empty() ? "seccomp only" : "nothing";
  } else {
    const bool landlock = chosen.kind == SandboxKind::kLandlock;
    chosen.description = landlock ? "Landlock and seccomp" : "namespaces and seccomp";
    if (!fault.empty()) {
      chosen.refusal = absl::UnavailableError(
          absl::StrCat("cannot set up the workers' sandbox: ", fault, ". ",
                       landlock ? kWithoutLandlock : kWithoutNamespaces, kOrContainer));
    }
  }
  if (in_container) chosen.description = "container, and in it " + chosen.description;
  return chosen;
}

void logConfinement(const Settings& settings) {
  const Confinement chosen = confinementFor(settings);
  if (!chosen.refusal.ok()) return;
  const bool in_container = settings.sandbox == SandboxKind::kContainer;
  const bool has_none = !in_container && !chosen.lack.empty();
  logInfo("sandbox",
          {{"kind", has_none ? std::string_view("none")
                             : worker::nameOf(in_container ? settings.sandbox : chosen.kind)},
           {"detail", chosen.description}});
  if (!chosen.lack.empty())
    logWarning("jobs can reach the daemon's files", {{"cause", chosen.lack}});
}

v1::Component describeConfinement(const Settings& settings) {
  const Confinement chosen = confinementFor(settings);
  v1::Component component;
  component.set_name("sandbox");
  component.set_found(chosen.lack.empty() || settings.sandbox == SandboxKind::kContainer);
  component.set_detail(chosen.description +
                       (component.found() ? "" : ": " + validUtf8(chosen.lack)));
  return component;
}

}  // namespace passmill::server
