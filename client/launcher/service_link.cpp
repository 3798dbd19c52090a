#include "client/launcher/service_link.h"

#include <grpc/grpc.h>
#include <sys/stat.h>

#include <atomic>
#include <condition_variable>
#include <thread>

#include "storage/digest.h"
#include "support/addresses.h"
#include "support/files.h"
#include "support/places.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr time_t kNoteSeconds = 30;
constexpr const char* kSilence = "silence";

// Compiling here is always possible, and soon the quicker way.
ClientOptions impatient(ClientOptions options) {
  options.short_lived = true;
  options.attempts = std::min(options.attempts, 3);
  options.overload_patience = std::min(options.overload_patience, std::chrono::milliseconds(500));
  return options;
}

// Calls `bark` if it is not fed for long enough.
class Watchdog {
 public:
  explicit Watchdog(std::function<void()> bark)
      : thread_([this, bark = std::move(bark)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          while (hungry_ticks_++ < ServiceLink::kSilentTicks) {
            std::condition_variable_any().wait_for(lock, stop, ServiceLink::kTick,
                                                   [] { return false; });
            if (stop.stop_requested()) return;
          }
          bark();
        }) {}

  void feed() { hungry_ticks_ = 0; }

 private:
  std::atomic<int> hungry_ticks_ = 0;
  std::jthread thread_;
};

}  // namespace

ServiceLink::ServiceLink(ClientOptions options) : connection_(impatient(std::move(options))) {
  if (hasNote(kSilence)) {
    closed_ = absl::UnavailableError("the service at " + address_ + " did not answer a moment ago");
    closing_.request_stop();
    return;
  }
  // Never undone: after a large reply, shutting the library down waits 10 seconds for a poller.
  grpc_init();
}

absl::Status ServiceLink::call(const Rpc& rpc, Stage stage, const std::stop_token& stop) {
  if (closing_.stop_requested()) return close({});
  const std::stop_source cancel;
  const std::stop_callback by_caller(stop, [&] { cancel.request_stop(); });
  const std::stop_callback by_closing(closing_.get_token(), [&] { cancel.request_stop(); });
  Watchdog watchdog([&] { closeForSilence(stage).IgnoreError(); });
  absl::Status status = connection_.call(
      [&](Connection::Attempt& attempt) {
        grpc::Status answer = rpc({.stub = *v1::Build::NewStub(attempt.channel),
                                   .context = attempt.context,
                                   .heard = [&] { watchdog.feed(); }});
        if (answer.error_code() != grpc::UNAVAILABLE) watchdog.feed();
        return answer;
      },
      {.stop = cancel.get_token()}, /*seeks_toolchain=*/true);
  if (absl::IsUnimplemented(status)) {
    return close(absl::UnavailableError("the service at " + address_ + " is too old to run tools"));
  }
  const bool lost = absl::IsUnavailable(status) || (!status.ok() && closing_.stop_requested());
  return lost ? close(status) : status;
}

absl::Status ServiceLink::close(absl::Status reason) {
  std::unique_lock lock(mutex_);
  closed_.Update(std::move(reason));
  absl::Status first = closed_;
  lock.unlock();
  closing_.request_stop();
  return first;
}

absl::Status ServiceLink::closeForSilence(Stage stage) {
  if (!closing_.stop_requested() && (stage == Stage::kFirstCall || !connection_.isBalanced())) {
    leaveNote(kSilence);
  }
  return close(absl::UnavailableError("the service at " + address_ + " does not answer"));
}

fs::path ServiceLink::notePath(std::string_view topic) const {
  return defaultCacheFolder() / "service-notes" /
         storage::toHex(storage::hashFields({address_, topic}));
}

// A note is not about the daemon that has since replaced the one on this machine.
std::string ServiceLink::daemonsProcess() const {
  const fs::path socket = unixSocketOf(address_);
  return socket.empty() ? "" : std::to_string(listenerOn(socket).value_or(0));
}

void ServiceLink::leaveNote(std::string_view topic) const {
  const fs::path note = notePath(topic);
  std::error_code unwritable;
  fs::create_directories(note.parent_path(), unwritable);
  replaceFile(note, daemonsProcess(), 0600);
}

bool ServiceLink::hasNote(std::string_view topic) const {
  const fs::path note = notePath(topic);
  struct stat status{};
  if (stat(note.c_str(), &status) != 0) return false;
  const bool holds = std::abs(std::time(nullptr) - status.st_mtime) < kNoteSeconds &&
                     readFile(note) == daemonsProcess();
  if (!holds) unlink(note.c_str());
  return holds;
}

}  // namespace passmill::launcher
