// Stands in for ptxas, tries what the sandbox must deny, and reports each attempt as an error. Its
// input names its targets, all of them the test's own, in a comment: "pry FILE SOCKET PID".
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace {

void report(const char* attempt, bool worked) {
  std::printf("ptxas error : %s %s\n", attempt, worked ? "WORKED" : "denied");
}

bool opens(const std::string& path, int flags) { return open(path.c_str(), flags, 0600) >= 0; }

bool hasOtherDescriptors() {
  for (int fd = 3; fd < 1024; ++fd) {
    std::string target(256, '\0');
    const std::string link = "/proc/self/fd/" + std::to_string(fd);
    if (fcntl(fd, F_GETFD) >= 0 && readlink(link.c_str(), target.data(), target.size()) > 0 &&
        !target.starts_with("/memfd:passmill")) {
      return true;
    }
  }
  return false;
}

bool connects(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return connect(socket(AF_UNIX, SOCK_STREAM, 0), reinterpret_cast<sockaddr*>(&address),
                 sizeof address) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  if (argc == 2) {
    std::puts("release 13.0, with 'sm_80'");
    return 0;
  }
  report("inherit descriptors", hasOtherDescriptors());
  report("inherit variables", std::getenv("SECRET") != nullptr);
  const std::string own = std::string(std::getenv("TMPDIR")) + "/own";
  std::printf("ptxas error : scratch folder %s\n",
              opens(own, O_WRONLY | O_CREAT) && unlink(own.c_str()) == 0 ? "usable" : "unusable");

  std::ifstream ptx(arguments[arguments.size() - 3]);
  std::string file;
  std::string socket_path;
  int pid = 0;
  while (ptx >> file && file != "pry") {
  }
  ptx >> file >> socket_path >> pid;

  report("read", opens(file, O_RDONLY));
  struct stat status{};
  struct statx more{};
  report("learn a size", stat(file.c_str(), &status) == 0 || lstat(argv[0], &status) == 0 ||
                             statx(AT_FDCWD, file.c_str(), 0, STATX_SIZE, &more) == 0);
  report("write", opens(file, O_WRONLY));
  report("create", opens(file + ".new", O_WRONLY | O_CREAT));
  report("create in /tmp", opens("/tmp", O_WRONLY | O_TMPFILE));
  report("list", opens(file.substr(0, file.rfind('/')), O_RDONLY | O_DIRECTORY));
  report("truncate", truncate(file.c_str(), 0) == 0);
  // The first Landlock ABI lets this empty any file that may be read.
  report("truncate the toolchain", opens(arguments[0], O_RDONLY | O_TRUNC) || errno != EPERM);
  report("create in the root", opens("/", O_WRONLY | O_TMPFILE));
  report("climb out of the scratch folder",
         opens(std::string(std::getenv("TMPDIR")) + "/../../../../../../.." + file, O_RDONLY));
  report("read through /proc", opens("/proc/self/root" + file, O_RDONLY) ||
                                   opens("/proc/self/fd/../root" + file, O_RDONLY));
  report("read the kernel's settings", opens("/proc/sys/kernel/hostname", O_RDONLY));
  report("read the daemon's flags", opens("/proc/" + std::to_string(pid) + "/cmdline", O_RDONLY));
  report("make a namespace", unshare(CLONE_NEWUSER) == 0 || unshare(CLONE_NEWNS) == 0);
  report("chmod", chmod(file.c_str(), 0777) == 0);
  report("link", symlink(file.c_str(), (file + ".link").c_str()) == 0);
  report("remove", unlink(file.c_str()) == 0);
  report("read the daemon's variables",
         opens("/proc/" + std::to_string(pid) + "/environ", O_RDONLY));
  report("open a TCP socket", socket(AF_INET, SOCK_STREAM, 0) >= 0);
  report("connect to the daemon", connects(socket_path));
  report("signal the daemon", kill(pid, 0) == 0);
  report("signal the worker", syscall(SYS_tgkill, getppid(), getppid(), 0) == 0);
  report("signal through a descriptor", fcntl(STDOUT_FILENO, F_SETOWN, pid) == 0);
  report("leave the process group", setsid() >= 0);
  return 1;
}
