#include "client/launcher/service_link.h"

#include <grpc/grpc.h>
#include <sys/stat.h>

#include <atomic>

#include "storage/digest.h"
#include "support/addresses.h"
#include "support/files.h"
#include "support/places.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// Silence is counted in ticks, so that time in which this process was itself stopped does not
// count.
constexpr std::chrono::milliseconds kTick(250);
constexpr int kSilentTicks = 12;
constexpr int kFarewellTicks = 4;

constexpr time_t kNoteSeconds = 30;
constexpr const char* kSilence = "silence";
constexpr const char* kSlowFarewell = "farewell";

// Compiling here is always possible, and soon the quicker way.
ClientOptions impatient(ClientOptions options) {
  options.short_lived = true;
  options.attempts = std::min(options.attempts, 3);
  options.overload_patience = std::min(options.overload_patience, std::chrono::milliseconds(500));
  return options;
}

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

absl::Status ServiceLink::call(Rpc rpc, Stage stage, const std::stop_token& stop,
                               const std::string& tool) {
  if (closing_.stop_requested()) return close({});
  if (stage == Stage::kFarewell && hasNote(kSlowFarewell))
    return absl::UnavailableError("the service is slow");
  const std::stop_source cancel;
  const std::stop_callback by_caller(stop, [&] { cancel.request_stop(); });
  const std::stop_callback by_closing(closing_.get_token(), [&] { cancel.request_stop(); });
  const auto silent_ticks = std::make_shared<std::atomic<int>>(0);
  const auto answer = inBackground([self = shared_from_this(), rpc = std::move(rpc), silent_ticks,
                                    tool, token = cancel.get_token()] {
    const auto heard = [&] { *silent_ticks = 0; };
    const auto tryOnce = [&](Connection::Attempt& attempt) {
      grpc::Status status = rpc({.stub = *v1::Build::NewStub(attempt.channel),
                                 .context = attempt.context,
                                 .heard = heard});
      if (status.error_code() != grpc::UNAVAILABLE) heard();
      return status;
    };
    return self->connection_.callWhoeverHas(
        {.toolchain = self->connection_.requiredToolchain(), .tool = tool}, tryOnce,
        {.stop = token});
  });
  const auto isAnswered = [&] { return answer.wait_for(kTick) == std::future_status::ready; };
  const int patience = stage == Stage::kFarewell ? kFarewellTicks : kSilentTicks;
  bool answered = false;
  while (!answered && !cancel.stop_requested()) {
    answered = isAnswered();
    if (!answered && ++*silent_ticks >= patience) closeForSilence(stage);
  }

  absl::Status status = answered || isAnswered() ? answer.get() : absl::CancelledError("cancelled");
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

void ServiceLink::closeForSilence(Stage stage) {
  if (stage == Stage::kFarewell) {
    leaveNote(kSlowFarewell);
  } else if (stage == Stage::kFirstCall || !connection_.isBalanced()) {
    leaveNote(kSilence);
  }
  close(absl::UnavailableError("the service at " + address_ + " does not answer")).IgnoreError();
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
