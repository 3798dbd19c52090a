#include "client/private_daemon.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

#include "support/addresses.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/places.h"
#include "support/private_sockets.h"
#include "support/process.h"
#include "support/unique_fd.h"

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

// FNV-1a, which is the same in every build of the client.
absl::Hex shortHash(std::string_view text) {
  uint32_t hash = 0x811C9DC5;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x01000193;
  return absl::Hex(hash, absl::kZeroPad8);
}

// Beside this program, or else on the PATH, for programs that use the library. The worker and some
// libraries are found from its real place.
fs::path findDaemon() {
  std::vector<std::string> folders = absl::StrSplit(environmentVariable("PATH"), ':');
  folders.insert(folders.begin(), programFolder());
  for (const fs::path folder : folders) {
    const fs::path program = folder / "passmilld";
    std::error_code gone;
    if (access(program.c_str(), X_OK) == 0 && !fs::is_directory(program, gone)) {
      return fs::canonical(program, gone);
    }
  }
  return {};
}

// In a session of its own, with none of our descriptors: a build tool waits for the pipes that it
// gave us to close.
Process startDetached(std::vector<std::string> arguments, const Surroundings& surroundings,
                      const fs::path& errors) {
  const UniqueFd input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const UniqueFd output(open(errors.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!input || !output) return {};
  const fs::path& folder = surroundings.folder();
  return Process::start({.arguments = std::move(arguments),
                         .environment = surroundings.variables(),
                         .folder = access(folder.c_str(), X_OK) == 0 ? folder : "/",
                         .descriptors = {{STDIN_FILENO, input.get()},
                                         {STDOUT_FILENO, output.get()},
                                         {STDERR_FILENO, output.get()}},
                         .close_others = true,
                         .group = ProcessSpec::Group::kOwnSession});
}

}  // namespace

PrivateDaemon::PrivateDaemon() : program_(findDaemon()), runtime_folder_(runtimeFolder()) {
  std::error_code error;
  cache_folder_ = fs::weakly_canonical(defaultCacheFolder(), error);
  if (error) cache_folder_ = defaultCacheFolder();
  if (!cache_folder_.has_filename()) cache_folder_ = cache_folder_.parent_path();
}

// Whoever can put a socket there can hand us any binary.
absl::Status PrivateDaemon::claimFolder() const {
  mkdir(runtime_folder_.c_str(), 0700);
  struct stat status{};
  if (lstat(runtime_folder_.c_str(), &status) != 0) {
    return absl::UnavailableError("cannot create " + runtime_folder_.native() + ": " + lastError());
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return absl::UnavailableError(runtime_folder_.native() +
                                  " must be a folder of yours that nobody else can enter");
  }
  return absl::OkStatus();
}

fs::path PrivateDaemon::socket() const {
  const std::string stem =
      absl::StrCat(PASSMILL_VERSION "-", shortHash(cache_folder_.native()), "-",
                   shortHash(cache_folder_.native() + '\n' + surroundings_.describe()));
  fs::path own = runtime_folder_ / absl::StrCat(stem, shortHash(program_.native()), ".sock");
  if (!claimFolder().ok() || !program_.empty()) return own;
  // With no passmilld of its own, a client uses whichever was started in the same surroundings.
  for (const fs::path& other : siblingSockets(own)) {
    if (other.filename().native().starts_with(stem) && isListening(other)) return other;
  }
  return own;
}

absl::StatusOr<fs::path> PrivateDaemon::ensureRunning() const {
  fs::path socket = this->socket();
  const auto beside = [&](const char* extension) {
    return fs::path(socket).replace_extension(extension);
  };
  const auto failure = [](const std::string& cause) {
    return absl::UnavailableError("cannot start the private daemon: " + cause);
  };
  if (absl::Status usable = claimFolder(); !usable.ok()) return usable;
  const UniqueFd lock(open(beside(".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) return failure(lastError());
  if (isListening(socket)) return socket;
  if (program_.empty()) return failure("passmilld is neither beside this program nor on the PATH");

  Process daemon = startDetached({program_, "--private", "--listen", "unix:" + socket.native(),
                                  "--cache-dir", cache_folder_, "--log-file", beside(".log")},
                                 surroundings_, beside(".err"));
  if (!daemon) return failure(program_.native() + ": " + lastError());

  const auto deadline = std::chrono::steady_clock::now() + kStartTimeout;
  while (!isListening(socket)) {
    if (daemon.poll()) {
      return failure(
          std::string(absl::StripAsciiWhitespace(readFile(beside(".err")).value_or(""))));
    }
    if (std::chrono::steady_clock::now() > deadline) daemon.kill(SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // A client that outlives the daemon would otherwise keep a zombie.
  std::thread([daemon = std::move(daemon)]() mutable { daemon.wait(); }).detach();
  return socket;
}

}  // namespace passmill
