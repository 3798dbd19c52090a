#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>

#include "passmill/v1/admin.pb.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill {

// Talks to one daemon. It may be used from many threads at once.
//
// Code that does not compile is a v1::Result. A status is about the service: INVALID_ARGUMENT for a
// bad request, RESOURCE_EXHAUSTED for overload, UNAVAILABLE if there is no daemon.
class Client {
 public:
  using OnProgress = std::function<void(const v1::CompileStreamResponse::Progress&)>;

  // `server` is unix:PATH or HOST:PORT. If it is empty, it is $PASSMILL_SERVER. If that is empty
  // too, the daemon is the user's private one, which is started when needed.
  explicit Client(std::string server = "");
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  // Sends a large module in chunks. `on_progress` is called on this thread.
  absl::StatusOr<v1::CompileResponse> compile(const v1::CompileRequest& request,
                                              const OnProgress& on_progress = {});
  absl::StatusOr<std::string> bundle(const v1::BundleRequest& request);
  absl::StatusOr<v1::DescribeResponse> describe();
  absl::StatusOr<v1::GetStatsResponse> stats();

  absl::Status clearCache();
  // Whether there was such an entry.
  absl::StatusOr<bool> evict(const std::string& key);
  // Waits for a private daemon to exit. False if none was running.
  absl::StatusOr<bool> stop();

  [[nodiscard]] bool isPrivate() const;
  [[nodiscard]] std::string address() const;

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace passmill
