// Which sandbox the daemon's workers and tools get on this machine.
#pragma once

#include <absl/status/status.h>

#include <string>

#include "compiler/worker/sandbox_kind.h"
#include "server/settings/settings.h"

namespace passmill::server {

// A shared daemon gets the kind that --sandbox names, or nothing. With `container`, and for a
// private daemon, the first kind that works is taken.
struct Confinement {
  worker::SandboxKind kind = worker::SandboxKind::kLandlock;
  // Unless it is OK, no job may run. It says what to do.
  absl::Status refusal;
  // Whether a process that fails to enter the sandbox may run all the same.
  bool optional = false;
  // Why neither Landlock nor namespaces are in use, if so.
  std::string lack;
  // Such as "Landlock and seccomp".
  std::string description;
};

// Each kind is tried only once in the life of the daemon.
Confinement confinementFor(const Settings& settings);

void logConfinement(const Settings& settings);

// For `passmill doctor`.
v1::Component describeConfinement(const Settings& settings);

}  // namespace passmill::server
