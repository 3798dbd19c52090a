// Calls to the Build service that a silent daemon cannot hold up.
//
// A daemon that is merely busy sends a heartbeat twice a second. One that says nothing for three
// seconds is frozen or out of reach. Then all calls fail at once, and a note in the cache folder
// makes the build's other commands fail at once too, for half a minute.
#pragma once

#include <functional>
#include <mutex>
#include <stop_token>

#include "client/connection.h"
#include "passmill/v1/build.grpc.pb.h"

namespace passmill::launcher {

class ServiceLink {
 public:
  // One attempt at a call.
  struct Attempt {
    v1::Build::Stub& stub;
    grpc::ClientContext& context;
    // To be called whenever a message has come or gone.
    std::function<void()> heard;
  };
  using Rpc = std::function<grpc::Status(const Attempt&)>;

  enum class Stage : uint8_t {
    // Nothing is known of the service yet, so silence is that of all its replicas.
    kFirstCall,
    kLater,
  };

  // Time is counted in these, so that time in which this process was itself stopped does not count.
  static constexpr std::chrono::milliseconds kTick{250};
  static constexpr int kSilentTicks = 12;

  explicit ServiceLink(ClientOptions options);

  [[nodiscard]] const Connection& connection() const { return connection_; }

  // FAILED_PRECONDITION sends the call on to the next replica.
  absl::Status call(const Rpc& rpc, Stage stage, const std::stop_token& stop = {});
  // Ends all calls, now and later, with the first reason that was given.
  absl::Status close(absl::Status reason);
  absl::Status closeForSilence(Stage stage);
  [[nodiscard]] bool isClosed() const { return closing_.stop_requested(); }

  // Notes are for the other commands of the build. One is about this service and a topic.
  void leaveNote(std::string_view topic) const;
  [[nodiscard]] bool hasNote(std::string_view topic) const;

 private:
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
