// Confines a process without Landlock. It gets user, mount, network and IPC namespaces of its own,
// and a read-only root folder that has only what it was granted, at the usual paths:
//
//   /lib64 -> usr/lib64               each link on the way to a file
//   /opt/cuda/bin/ptxas               the machine's file, read-only
//   /tmp/passmill-worker-x3Fa9q/      the machine's folder, writable
//   /proc/self/exe -> /opt/cuda/...   for the loader's $ORIGIN
//   /proc/self/fd/                    for the paths of memory files
//
// That is all of /proc, so `self` is the process that entered, for its children too. A whole /proc
// would show the kernel's settings, and cannot be mounted where a container or systemd masks some.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace passmill::worker {

// One step into a sandbox. It only makes system calls, and leaves the cause of a failure in errno.
struct SandboxStep {
  // It completes "cannot ...".
  std::string action;
  std::function<bool()> run;
};

struct Grants {
  // Files, and folders with all that is in them. Those that do not exist are left out.
  std::vector<std::filesystem::path> runnable;
  std::vector<std::filesystem::path> readable;
  // Either may be empty.
  std::filesystem::path scratch_folder;
  std::filesystem::path main_program;
};

// For a process that has one thread. They leave it in the scratch folder, with no capability.
std::vector<SandboxStep> stepsIntoNamespaces(const Grants& grants);

}  // namespace passmill::worker
