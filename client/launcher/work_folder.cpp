#include "client/launcher/work_folder.h"

#include <csignal>
#include <cstdlib>
#include <thread>

namespace passmill::launcher {

namespace fs = std::filesystem;

WorkFolder::WorkFolder() {
  std::error_code error;
  std::string name = fs::absolute(fs::temp_directory_path(error) / "passmill-cc-XXXXXX", error);
  if (error || mkdtemp(name.data()) == nullptr) return;
  path_ = name;

  sigset_t endings;
  sigemptyset(&endings);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&endings, signal);
  }
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::thread([endings, folder = path_] {
    int signal = 0;
    sigwait(&endings, &signal);
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    pthread_sigmask(SIG_UNBLOCK, &endings, nullptr);
    std::raise(signal);
  }).detach();
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace passmill::launcher
