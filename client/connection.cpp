#include "client/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <condition_variable>
#include <future>
#include <random>
#include <thread>
#include <utility>

#include "support/environment.h"
#include "support/grpc_status.h"
#include "support/text.h"

namespace passmill {
namespace {

using Clock = std::chrono::system_clock;
using std::chrono::milliseconds;

constexpr milliseconds kMaxBackoff(5000);
// A call that the daemon ends in the middle of a message can have no trailer with a time to wait.
constexpr const char* kOverloaded = "the daemon is overloaded";
constexpr milliseconds kDelayAfterCut(1000);

// For up to half as long again as `least`, so that clients do not come back together.
absl::Status pause(milliseconds least, const CallOptions& options) {
  thread_local std::minstd_rand random{std::random_device{}()};
  const auto end = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                      least * std::uniform_real_distribution(1.0, 1.5)(random));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, options.stop, std::min(end, options.deadline),
                                           [] { return false; });
  if (options.stop.stop_requested()) return absl::CancelledError("cancelled");
  return end < options.deadline ? absl::OkStatus()
                                : absl::DeadlineExceededError("the deadline passed");
}

milliseconds delayInTrailers(const grpc::ClientContext& context) {
  const auto found = context.GetServerTrailingMetadata().find(kRetryDelayTrailer);
  uint32_t delay = 0;
  const bool given = found != context.GetServerTrailingMetadata().end() &&
                     absl::SimpleAtoi({found->second.data(), found->second.size()}, &delay);
  return milliseconds(given ? delay : 0);
}

absl::Status statusOf(const grpc::Status& status, const CallOptions& options,
                      const std::string& server) {
  if (status.ok()) return absl::OkStatus();
  if (options.stop.stop_requested()) return absl::CancelledError("cancelled");
  // A daemon that is shutting down cancels the calls that it has not yet looked at.
  if (status.error_code() != grpc::UNAVAILABLE && status.error_code() != grpc::CANCELLED) {
    return fromGrpc(status);
  }
  return absl::UnavailableError("no service at " + server + ": " + status.error_message());
}

}  // namespace

Connection::Connection(ClientOptions options) : options_(std::move(options)) {
  if (options_.server.empty()) options_.server = settingVariable("PASSMILL_SERVER");
  if (options_.require_toolchain.empty()) {
    options_.require_toolchain = settingVariable("PASSMILL_REQUIRE_TOOLCHAIN");
  }
  if (options_.server.empty()) options_.server = "unix:" + private_.emplace().socket().native();
  for (const auto& [value, variable] : {std::pair(&options_.token, "PASSMILL_TOKEN"),
                                        {&options_.tls_ca, "PASSMILL_SERVER_CA"},
                                        {&options_.tls_cert, "PASSMILL_CLIENT_CERT"},
                                        {&options_.tls_key, "PASSMILL_CLIENT_KEY"}}) {
    if (value->empty()) *value = settingVariable(variable);
    // Credentials are for a fleet, and a mistake in them should not stop work without it.
    if (private_) value->clear();
  }
  options_.token = std::string(absl::StripAsciiWhitespace(plainText(options_.token)));
  endpoint_ = Endpoint::of(options_);
}

absl::Status Connection::call(const Rpc& rpc, const CallOptions& options) {
  return withRetries(options, [&](milliseconds& retry_after) {
    Attempt attempt;
    absl::Status status = callOnce(rpc, options, attempt);
    retry_after = attempt.retry_after;
    return status;
  });
}

absl::Status Connection::callWhoeverHas(const Replicas::Need& need, const Rpc& rpc,
                                        const CallOptions& options) {
  if (!isBalanced()) return call(rpc, options);
  Replicas::Search search(replicas_, *endpoint_, need);
  absl::Status status = withRetries(options, [&](milliseconds& retry_after) {
    return askInTurn(search, rpc, options, retry_after);
  });
  if (!absl::IsUnavailable(status) || search.refusal().ok()) return status;
  return absl::FailedPreconditionError(
      absl::StrCat(search.refusal().message(), "; ", status.message()));
}

absl::Status Connection::askInTurn(Replicas::Search& search, const Rpc& rpc,
                                   const CallOptions& options, milliseconds& retry_after) const {
  search.beginRound();
  while (!search.endsRound()) {
    const absl::StatusOr<Channel> next = search.next();
    if (!next.ok()) return next.status();
    if (*next == nullptr) {
      if (absl::Status waiting = pause(milliseconds(0), options); !waiting.ok()) return waiting;
      continue;
    }
    Attempt attempt;
    attempt.channel = *next;
    absl::Status status = statusOf(send(rpc, options, attempt), options, search.name());
    retry_after = attempt.retry_after;
    if (!search.goesOnAfter(status)) return status;
  }
  return search.failure();
}

absl::Status Connection::callAll(const Rpc& rpc, const CallOptions& options) {
  if (!isBalanced()) return call(rpc, options);
  const std::vector<Endpoint::Replica> replicas = endpoint_->replicas();
  std::vector<std::future<absl::Status>> calls;
  calls.reserve(replicas.size());
  for (const Endpoint::Replica& replica : replicas) {
    calls.push_back(
        std::async(std::launch::async, [&] { return callReplica(replica, rpc, options); }));
  }
  absl::Status first;
  size_t done = 0;
  size_t like_first = 0;
  std::string failures;
  for (size_t i = 0; i < calls.size(); ++i) {
    const absl::Status status = calls[i].get();
    if (status.ok()) {
      ++done;
      continue;
    }
    first.Update(status);
    if (status == first) ++like_first;
    absl::StrAppend(&failures, "\n  ", absl::IsUnavailable(status) ? "" : replicas[i].name + ": ",
                    status.message());
  }
  // Such as a bad key or token, which is no replica's fault.
  if (first.ok() || (like_first == calls.size() && !absl::IsDeadlineExceeded(first))) return first;
  return {first.code(),
          absl::StrCat("done on ", done, " of ", calls.size(), " replicas", failures)};
}

absl::Status Connection::callReplica(const Endpoint::Replica& replica, const Rpc& rpc,
                                     const CallOptions& options) {
  return withRetries(options, [&](milliseconds& retry_after) {
    // One that is stopping still serves, and its disk outlives it.
    const absl::StatusOr<Channel> opened = endpoint_->open(replica, Endpoint::Health::kAny);
    if (!opened.ok()) return opened.status();
    Attempt attempt;
    attempt.channel = *opened;
    absl::Status status = statusOf(send(rpc, options, attempt), options, replica.name);
    retry_after = attempt.retry_after;
    return status;
  });
}

absl::Status Connection::withRetries(const CallOptions& options, const Try& once) {
  if (!endpoint_.ok()) return endpoint_.status();
  milliseconds backoff = options_.backoff;
  // A request can meet overload after a long compile, so the patience starts only then.
  Clock::time_point first_overload = Clock::time_point::max();
  // Finding that the private daemon is not running is no failure.
  int failures = private_ ? -1 : 0;
  while (true) {
    milliseconds delay{};
    absl::Status status = once(delay);
    if (absl::IsUnavailable(status) && ++failures < options_.attempts) {
      if (private_) {
        if (absl::Status started = startPrivateDaemon(*private_, options); !started.ok())
          return started;
        continue;
      }
      delay = std::exchange(backoff, std::min(2 * backoff, kMaxBackoff));
    } else {
      if (!absl::IsResourceExhausted(status)) return status;
      if (delay.count() == 0 && absl::StartsWith(status.message(), kOverloaded))
        delay = kDelayAfterCut;
      const Clock::time_point now = Clock::now();
      first_overload = std::min(first_overload, now);
      if (delay.count() == 0 || now + delay > first_overload + options_.overload_patience)
        return status;
    }
    if (const absl::Status ended = pause(delay, options); !ended.ok()) {
      return {ended.code(), std::string(ended.message()) + "; " + std::string(status.message())};
    }
  }
}

absl::Status Connection::callOnce(const Rpc& rpc, const CallOptions& options, Attempt& attempt) {
  const absl::StatusOr<Channel> opened = channel();
  if (!opened.ok()) return opened.status();
  attempt.channel = *opened;
  const grpc::Status sent = send(rpc, options, attempt);
  if (sent.ok()) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  absl::Status status = statusOf(sent, options, options_.server);
  if (absl::IsCancelled(status)) return status;
  const bool widens = std::exchange(few_replicas_, false) && endpoint_->isBalanced();
  if ((absl::IsUnavailable(status) || widens) && channel_ == attempt.channel) channel_.reset();
  return status;
}

grpc::Status Connection::send(const Rpc& rpc, const CallOptions& options, Attempt& attempt) const {
  attempt.context.set_deadline(options.deadline);
  if (!options_.token.empty())
    attempt.context.AddMetadata("authorization", "Bearer " + options_.token);
  const std::stop_callback cancel(options.stop, [&] { attempt.context.TryCancel(); });
  grpc::Status status = rpc(attempt);
  if (!status.ok())
    attempt.retry_after = std::max(attempt.retry_after, delayInTrailers(attempt.context));
  return status;
}

std::string Connection::address() const {
  const std::scoped_lock lock(mutex_);
  return options_.server;
}

absl::Status Connection::startPrivateDaemon(const PrivateDaemon& daemon,
                                            const CallOptions& options) {
  // In a thread, which sees the start through even if this call gives up.
  std::packaged_task start([daemon] { return daemon.ensureRunning(); });
  auto started = start.get_future();
  std::thread(std::move(start)).detach();
  while (started.wait_for(milliseconds(10)) != std::future_status::ready) {
    if (absl::Status waiting = pause(milliseconds(0), options); !waiting.ok()) return waiting;
  }
  const absl::StatusOr<std::filesystem::path> socket = started.get();
  if (!socket.ok()) return socket.status();
  // It is another than before if this process's limits have changed.
  const std::string address = "unix:" + socket->native();
  const std::scoped_lock lock(mutex_);
  if (std::exchange(options_.server, address) != address) channel_.reset();
  return absl::OkStatus();
}

void Connection::close() {
  replicas_.close();
  const std::scoped_lock lock(mutex_);
  channel_.reset();
}

absl::StatusOr<Connection::Channel> Connection::channel() {
  if (!endpoint_.ok()) return endpoint_.status();
  // At each attempt, since gRPC connects again by itself, long after the folder was last checked.
  if (absl::Status usable = private_ ? private_->claimFolder() : absl::OkStatus(); !usable.ok()) {
    return usable;
  }
  const std::scoped_lock lock(mutex_);
  if (channel_) return channel_;
  const absl::StatusOr<Endpoint> endpoint = private_ ? Endpoint::of(options_) : endpoint_;
  if (!endpoint.ok()) return endpoint.status();
  absl::StatusOr<Channel> opened = endpoint->open(few_replicas_);
  if (opened.ok()) channel_ = *opened;
  return opened;
}

}  // namespace passmill
