#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "passmill/v1/admin.pb.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill {

class Connection;

// Each string that is empty is taken from the variable beside it.
struct ClientOptions {
  // unix:PATH, HOST:PORT, or several HOST:PORT with commas between. Calls are spread over the list,
  // or over the addresses of a single name. With none, the daemon is the user's private one, which
  // is started when needed.
  std::string server = {};  // PASSMILL_SERVER
  std::string token = {};   // PASSMILL_TOKEN
  // PEM files. TLS is used beyond loopback, and on it if one of these is given. Without a CA, the
  // system's are trusted.
  std::string tls_ca = {};    // PASSMILL_SERVER_CA
  std::string tls_cert = {};  // PASSMILL_CLIENT_CERT
  std::string tls_key = {};   // PASSMILL_CLIENT_KEY
  // For requests that name none themselves.
  std::string require_toolchain = {};  // PASSMILL_REQUIRE_TOOLCHAIN
  // For a program that makes a call or two: connect to two replicas at random, and to the others
  // only if those will not do.
  bool short_lived = false;
  // While the service is unavailable, a call is tried this many times in all. The first pause is
  // about `backoff`, and each is twice the last, up to 5 seconds.
  int attempts = 5;
  std::chrono::milliseconds backoff{25};
  // An overloaded service says when to come back. A call does so until it has waited this long.
  std::chrono::milliseconds overload_patience = std::chrono::minutes(1);
};

struct CallOptions {
  using OnProgress = std::function<void(const v1::CompileStreamResponse::Progress&)>;

  // Past it the call ends with DEADLINE_EXCEEDED, retries included.
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
  // Requesting a stop ends the call with CANCELLED, and frees its workers.
  std::stop_token stop = {};
  // Called on the thread that makes the call.
  OnProgress on_progress = {};
  // Without it, Result.passes is empty. Those few hundred rows are most of a small reply.
  bool timings = true;
};

// Requests that are on their way. Destroying it cancels those that are unanswered.
class Batch {
 public:
  using Answer = std::shared_future<absl::StatusOr<v1::CompileResponse>>;

  Batch(Batch&&) noexcept;
  Batch& operator=(Batch&&) noexcept;
  ~Batch();

  // In the order of the requests.
  [[nodiscard]] const std::vector<Answer>& answers() const;
  void cancel();

 private:
  friend class Client;
  class Senders;
  explicit Batch(std::unique_ptr<Senders> senders);

  std::unique_ptr<Senders> senders_;
};

// Talks to one service. It may be used from many threads at once, and copies share a connection.
//
// Code that does not compile is a v1::Result. A status is about the service: INVALID_ARGUMENT for a
// bad request, UNAUTHENTICATED, RESOURCE_EXHAUSTED for overload, FAILED_PRECONDITION if no daemon
// has the required toolchain, and UNAVAILABLE if there is none at all.
class Client {
 public:
  explicit Client(std::string server = "");
  explicit Client(ClientOptions options);

  // Sends a large module in chunks. A request without a priority gets $PASSMILL_PRIORITY.
  absl::StatusOr<v1::CompileResponse> compile(const v1::CompileRequest& request,
                                              const CallOptions& options = {});
  // Returns at once. Up to 64 of the requests are with the service at a time.
  [[nodiscard]] Batch compileAsync(std::vector<v1::CompileRequest> requests,
                                   CallOptions options = {});

  absl::StatusOr<std::string> bundle(const v1::BundleRequest& request,
                                     const CallOptions& options = {});
  absl::StatusOr<v1::DescribeResponse> describe(const CallOptions& options = {});
  absl::StatusOr<v1::GetStatsResponse> stats(const CallOptions& options = {});

  // These two call every address of the server. If some fail, the status names them.
  absl::Status clearCache();
  // Whether there was such an entry.
  absl::StatusOr<bool> evict(const std::string& key);
  // Stops all the private daemons of the cache folder, and waits for them to exit. False if none
  // was running. Any other daemon is only asked to stop.
  absl::StatusOr<bool> stop();

  [[nodiscard]] bool isPrivate() const;
  [[nodiscard]] std::string address() const;
  [[nodiscard]] std::string requiredToolchain() const;

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace passmill
