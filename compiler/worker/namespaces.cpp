#include "compiler/worker/namespaces.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <array>
#include <climits>
#include <map>
#include <memory>
#include <set>

#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::worker {
namespace {

namespace fs = std::filesystem;
using Steps = std::vector<SandboxStep>;

// Where the machine's root is while the new one is filled.
constexpr const char* kOldRoot = "/.machine";
// The new root is first mounted here. Any folder would do that every machine has.
constexpr const char* kStage = "/proc";
constexpr const char* kDescriptors = "/proc/self/fd";

using MountFlags = unsigned long;
constexpr MountFlags kReadOnly = MS_RDONLY | MS_NOSUID;
constexpr MountFlags kNoPrograms = MS_NOSUID | MS_NODEV | MS_NOEXEC;

// What the new root holds. No path here leads through a link, and a folder sorts before its files.
struct Layout {
  std::set<fs::path> folders = {"/proc", "/proc/self", kDescriptors};
  std::map<fs::path, fs::path> links;
  std::map<fs::path, MountFlags> mounts = {{kDescriptors, kReadOnly | kNoPrograms}};

  // Follows a path as the kernel does, and notes the folders and links on the way.
  fs::path follow(const fs::path& path, fs::path place = "/", int depth = 0) {
    constexpr int kMaxDepth = 40;
    for (const fs::path& part : path) {
      if (part.empty() || part == ".") continue;
      place = part == ".." ? place.parent_path() : place / part;
      std::error_code error;
      const fs::file_status status = fs::symlink_status(place, error);
      if (fs::is_symlink(status) && depth < kMaxDepth) {
        const fs::path& target = links[place] = fs::read_symlink(place, error);
        place = follow(fs::path(target), place.parent_path(), depth + 1);
      } else if (fs::is_directory(status) && place != "/") {
        folders.insert(place);
      }
    }
    return place;
  }

  // Returns the real path, or nothing if there is no such file.
  fs::path show(const fs::path& path, MountFlags flags) {
    struct statvfs facts{};
    if (statvfs(path.c_str(), &facts) != 0) return {};
    fs::path real = follow(path);
    // A user namespace may not lift these.
    if ((facts.f_flag & ST_NODEV) != 0) flags |= MS_NODEV;
    if ((facts.f_flag & ST_NOEXEC) != 0) flags |= MS_NOEXEC;
    mounts[real] = flags;
    return real;
  }

  // A folder comes with the mounts in it, such as a driver's libraries in a container. Each has
  // flags of its own.
  void showMountsIn(const fs::path& folder) {
    const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                      &endmntent);
    std::vector<char> text(4 * PATH_MAX);
    mntent entry{};
    while (table && getmntent_r(table.get(), &entry, text.data(), static_cast<int>(text.size()))) {
      if (std::string_view(entry.mnt_dir).starts_with(folder.native() + '/'))
        show(entry.mnt_dir, kReadOnly);
    }
  }
};

bool writeTo(const char* path, std::string_view text) {
  const UniqueFd file(open(path, O_WRONLY | O_CLOEXEC));
  return file && writeAll(file.get(), text);
}

void addNamespaces(Steps& steps) {
  steps.push_back({"make a user namespace", [] { return unshare(CLONE_NEWUSER) == 0; }});
  // Inside, the user is any but root, whose programs would start with capabilities.
  const auto mapOf = [](unsigned id) { return "1000 " + std::to_string(id) + " 1"; };
  steps.push_back(
      {"map the user into its namespace", [users = mapOf(geteuid()), groups = mapOf(getegid())] {
         // gVisor lacks this file. Elsewhere, a failure shows at the groups.
         writeTo("/proc/self/setgroups", "deny");
         return writeTo("/proc/self/uid_map", users) && writeTo("/proc/self/gid_map", groups);
       }});
  steps.push_back({"make mount, network and IPC namespaces",
                   [] { return unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) == 0; }});
}

void addEmptyRoot(Steps& steps) {
  steps.push_back({"mount a new root folder", [old_root = std::string(kStage) + kOldRoot] {
                     return mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
                            mount("sandbox", kStage, "tmpfs", kNoPrograms, "mode=0100") == 0 &&
                            mkdir(old_root.c_str(), 0700) == 0 &&
                            syscall(SYS_pivot_root, kStage, old_root.c_str()) == 0;
                   }});
}

void addContents(const Layout& layout, Steps& steps) {
  const auto add = [&](const fs::path& path, std::function<bool()> run) {
    steps.push_back({"put " + path.native() + " into the sandbox", std::move(run)});
  };
  // As under Landlock, they can be passed through and not listed.
  for (const fs::path& path : layout.folders)
    add(path, [path] { return mkdir(path.c_str(), S_IXUSR) == 0; });
  for (const auto& link : layout.links)
    add(link.first, [link] { return symlink(link.second.c_str(), link.first.c_str()) == 0; });
  // All before the first mount, under which they would be made on the machine.
  for (const auto& [place, flags] : layout.mounts) {
    if (layout.folders.contains(place)) continue;
    add(place, [path = place] { return mknod(path.c_str(), S_IFREG | 0600, 0) == 0; });
  }
  for (const auto& [place, its_flags] : layout.mounts) {
    add(place, [path = place, flags = its_flags, source = kOldRoot + place.native()] {
      return mount(source.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0 &&
             mount(nullptr, path.c_str(), nullptr, MS_BIND | MS_REMOUNT | flags, nullptr) == 0;
    });
  }
}

void addClosing(const fs::path& working_folder, Steps& steps) {
  steps.push_back({"leave the machine's root folder", [working_folder] {
                     constexpr MountFlags kFlags = MS_BIND | MS_REMOUNT | kReadOnly | kNoPrograms;
                     return chdir(working_folder.c_str()) == 0 &&
                            umount2(kOldRoot, MNT_DETACH) == 0 && rmdir(kOldRoot) == 0 &&
                            mount(nullptr, "/", nullptr, kFlags, nullptr) == 0;
                   }});
  steps.push_back({"drop the capabilities", [] {
                     __user_cap_header_struct self{.version = _LINUX_CAPABILITY_VERSION_3,
                                                   .pid = 0};
                     std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
                     return syscall(SYS_capset, &self, none.data()) == 0;
                   }});
}

}  // namespace

Steps stepsIntoNamespaces(const Grants& grants) {
  Layout layout;
  for (const fs::path& path : grants.readable) layout.show(path, kReadOnly | MS_NOEXEC);
  for (const fs::path& path : grants.runnable) {
    const fs::path real = layout.show(path, kReadOnly);
    if (layout.folders.contains(real)) layout.showMountsIn(real);
  }
  if (!grants.main_program.empty())
    layout.links["/proc/self/exe"] = layout.follow(grants.main_program);
  const fs::path scratch_folder = layout.show(grants.scratch_folder, kNoPrograms);

  Steps steps;
  addNamespaces(steps);
  addEmptyRoot(steps);
  addContents(layout, steps);
  addClosing(scratch_folder.empty() ? "/" : scratch_folder, steps);
  return steps;
}

}  // namespace passmill::worker
