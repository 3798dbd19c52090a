// Calls to the Build service that a silent daemon cannot hold up.
//
// A daemon that is merely busy sends a heartbeat twice a second. One that says nothing for three
// seconds is frozen or out of reach. Then all calls fail at once, and a note in the cache folder
// makes the build's other commands fail at once too, for half a minute.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "client/connection.h"
#include "passmill/v1/build.grpc.pb.h"

namespace passmill::launcher {

// In a thread that nobody has to join.
template <class Work>
auto inBackground(Work work) {
  std::packaged_task task(std::move(work));
  auto result = task.get_future().share();
  std::thread(std::move(task)).detach();
  return result;
}

class ServiceLink : public std::enable_shared_from_this<ServiceLink> {
 public:
  // One attempt at a call.
  struct Attempt {
    v1::Build::Stub& stub;
    grpc::ClientContext& context;
    // To be called whenever a message has come or gone.
    std::function<void()> heard;
  };
  // It must own all that it touches, since a call that fails may leave it running. No cancellation
  // ends a write to a full socket, or the lookup of a name.
  using Rpc = std::function<grpc::Status(const Attempt&)>;

  enum class Stage : uint8_t {
    // Nothing is known of the service yet, so silence is that of all its replicas.
    kFirstCall,
    kLater,
    // The command is done, and needs no answer. It waits only a second.
    kFarewell,
  };

  explicit ServiceLink(ClientOptions options);

  [[nodiscard]] const Connection& connection() const { return connection_; }

  // FAILED_PRECONDITION sends the call on to the next replica. `tool` is the digest of the one that
  // the call needs, if any.
  absl::Status call(Rpc rpc, Stage stage, const std::stop_token& stop = {},
                    const std::string& tool = "");
  // Ends all calls, now and later, with the first reason that was given.
  absl::Status close(absl::Status reason);

  // Notes are for the other commands of the build. One is about this service and a topic.
  void leaveNote(std::string_view topic) const;
  [[nodiscard]] bool hasNote(std::string_view topic) const;

 private:
  void closeForSilence(Stage stage);
  [[nodiscard]] std::filesystem::path notePath(std::string_view topic) const;
  [[nodiscard]] std::string daemonsProcess() const;

  Connection connection_;
  // The connection's own is behind a lock, which a slow name server can hold.
  const std::string address_ = connection_.address();
  std::mutex mutex_;
  absl::Status closed_;
  std::stop_source closing_;
};

}  // namespace passmill::launcher
