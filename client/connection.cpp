#include "client/connection.h"

#include <condition_variable>
#include <random>

#include "posix/places.h"
#include "proto/grpc_status.h"

namespace passmill {
namespace {

using Clock = std::chrono::system_clock;
using std::chrono::milliseconds;

constexpr milliseconds kMaxBackoff(5000);

// For between half and one and a half times `about`, so that clients do not come back together.
absl::Status pause(milliseconds about, const CallOptions& options) {
  thread_local std::minstd_rand random{std::random_device{}()};
  const auto end = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                      about * std::uniform_real_distribution(0.5, 1.5)(random));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, options.stop, std::min(end, options.deadline),
                                           [] { return false; });
  if (options.stop.stop_requested()) return absl::CancelledError("cancelled");
  return end < options.deadline ? absl::OkStatus()
                                : absl::DeadlineExceededError("the deadline passed");
}

}  // namespace

Connection::Connection(ClientOptions options) : options_(std::move(options)) {
  if (options_.server.empty()) options_.server = environmentVariable("PASSMILL_SERVER");
  if (options_.server.empty()) private_.emplace();
}

std::string Connection::address() const {
  return private_ ? "unix:" + private_->socket().native() : options_.server;
}

absl::Status Connection::call(const Rpc& rpc, const CallOptions& options) {
  milliseconds backoff = options_.backoff;
  // Finding that the private daemon is not running is no attempt.
  for (int attempt = private_ ? 0 : 1;; ++attempt) {
    absl::Status status = callOnce(rpc, options);
    if (!absl::IsUnavailable(status) || attempt >= options_.attempts) return status;
    if (private_) {
      if (absl::Status started = private_->ensureRunning(); !started.ok()) return started;
      continue;
    }
    if (const absl::Status ended = pause(backoff, options); !ended.ok()) {
      return {ended.code(), std::string(ended.message()) + "; " + std::string(status.message())};
    }
    backoff = std::min(2 * backoff, kMaxBackoff);
  }
}

absl::Status Connection::callOnce(const Rpc& rpc, const CallOptions& options) {
  if (private_ && !private_->status().ok()) return private_->status();
  const Channel used = channel();
  grpc::ClientContext context;
  context.set_deadline(options.deadline);
  const std::stop_callback cancel(options.stop, [&] { context.TryCancel(); });
  const grpc::Status status = rpc(used, context);
  if (!status.ok() && options.stop.stop_requested()) return absl::CancelledError("cancelled");
  // A daemon that is shutting down cancels the calls that it has not yet looked at.
  if (status.error_code() != grpc::UNAVAILABLE && status.error_code() != grpc::CANCELLED) {
    return fromGrpc(status);
  }
  const std::scoped_lock lock(mutex_);
  if (channel_ == used) channel_.reset();
  return absl::UnavailableError("no service at " + address() + ": " + status.error_message());
}

void Connection::close() {
  const std::scoped_lock lock(mutex_);
  channel_.reset();
}

Connection::Channel Connection::channel() {
  const std::scoped_lock lock(mutex_);
  if (channel_) return channel_;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Otherwise a new channel inherits the old one's wait before reconnecting.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A build machine's http_proxy is for the internet, and must not see the code.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  const std::filesystem::path socket = unixSocketOf(address());
  channel_ = grpc::CreateCustomChannel(socket.empty() ? options_.server : grpcAddressOf(socket),
                                       grpc::InsecureChannelCredentials(), arguments);
  return channel_;
}

}  // namespace passmill
