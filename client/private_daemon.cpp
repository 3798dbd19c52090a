#include "client/private_daemon.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

#include "posix/files.h"
#include "posix/places.h"
#include "posix/unique_fd.h"

namespace passmill {
namespace {

namespace fs = std::filesystem;

constexpr auto kStartTimeout = std::chrono::seconds(120);

fs::path runtimeFolder() {
  // A socket's path has about 100 bytes.
  constexpr size_t kMaxFolderBytes = 60;
  const fs::path runtime = environmentVariable("XDG_RUNTIME_DIR");
  if (runtime.is_absolute() && runtime.native().size() <= kMaxFolderBytes &&
      access(runtime.c_str(), W_OK | X_OK) == 0) {
    return runtime / "passmill";
  }
  return "/tmp/passmill-" + std::to_string(geteuid());
}

// Whoever can put a socket there can hand us any binary.
absl::Status claimFolder(const fs::path& folder) {
  mkdir(folder.c_str(), 0700);
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0) {
    return absl::UnavailableError("cannot create " + folder.native() + ": " + lastError());
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return absl::UnavailableError(folder.native() +
                                  " must be a folder of yours that nobody else can enter");
  }
  return absl::OkStatus();
}

// FNV-1a, which a client in any language can compute.
uint64_t shortHash(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001B3;
  return hash;
}

// Beside this program, or else on the PATH, for programs that use the library.
fs::path findDaemon() {
  const fs::path beside = programFolder() / "passmilld";
  return access(beside.c_str(), X_OK) == 0 ? beside : "passmilld";
}

// In a session of its own, with none of our descriptors: a build tool waits for the pipes that it
// gave us to close.
int spawnDetached(pid_t& pid, std::vector<std::string> arguments, const fs::path& errors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, errors.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

PrivateDaemon::PrivateDaemon() : program_(findDaemon()) {
  std::error_code error;
  cache_folder_ = fs::weakly_canonical(defaultCacheFolder(), error);
  if (error) cache_folder_ = defaultCacheFolder();
  if (!cache_folder_.has_filename()) cache_folder_ = cache_folder_.parent_path();
  const fs::path folder = runtimeFolder();
  status_ = claimFolder(folder);
  socket_ = folder / absl::StrCat(PASSMILL_VERSION "-",
                                  absl::Hex(shortHash(cache_folder_.native()), absl::kZeroPad16),
                                  ".sock");
}

fs::path PrivateDaemon::sibling(const char* extension) const {
  return fs::path(socket_).replace_extension(extension);
}

absl::Status PrivateDaemon::ensureRunning() const {
  const auto failure = [](const std::string& cause) {
    return absl::UnavailableError("cannot start the private daemon: " + cause);
  };
  if (absl::Status usable = claimFolder(socket_.parent_path()); !usable.ok()) return usable;
  const UniqueFd lock(open(sibling(".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) return failure(lastError());
  if (isListening(socket_)) return absl::OkStatus();

  pid_t pid = 0;
  errno = spawnDetached(pid,
                        {program_, "--private", "--listen", "unix:" + socket_.native(),
                         "--cache-dir", cache_folder_, "--log-file", sibling(".log")},
                        sibling(".err"));
  if (errno != 0) return failure(program_.native() + ": " + lastError());

  const auto deadline = std::chrono::steady_clock::now() + kStartTimeout;
  while (!isListening(socket_)) {
    if (waitpid(pid, nullptr, WNOHANG) != 0) {
      return failure(
          std::string(absl::StripAsciiWhitespace(readFile(sibling(".err")).value_or(""))));
    }
    if (std::chrono::steady_clock::now() > deadline) kill(pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // A client that outlives the daemon would otherwise keep a zombie.
  std::thread([pid] { waitpid(pid, nullptr, 0); }).detach();
  return absl::OkStatus();
}

}  // namespace passmill
