// The calls in progress. Each has a thread, and reads and writes through this, so that the watchdog
// can tell which are waiting for their clients, and for how long.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include <functional>

#include "server/request/caller.h"
#include "server/rpc/connections.h"
#include "server/rpc/wire.h"

namespace passmill::server {

class Calls;

class Call {
 public:
  using Clock = std::chrono::steady_clock;
  using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  // Whether the daemon holds something that it cannot finish without the next message.
  enum class Owed : uint8_t { kNo, kYes };

  // The one that gRPC gave this thread.
  static Call& current();

  Call(Calls& calls, grpc::ServerContext& context);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // The call has passed the gate, and `serve` now answers it. Before and after, it counts as
  // waiting for its client. So do all of gRPC's own calls, such as reflection.
  absl::Status servedBy(Tenant tenant, Stream& stream, const std::function<absl::Status()>& serve);

  [[nodiscard]] grpc::ServerContext& context() const { return context_; }
  [[nodiscard]] const Tenant& tenant() const { return tenant_; }
  // Any number of threads may ask it whether the caller has left.
  [[nodiscard]] Caller caller();

  // One thread at a time may read, and one may write.

  // False at the end of the stream.
  absl::StatusOr<bool> read(google::protobuf::Message& message, Owed owed);
  bool write(const google::protobuf::Message& message);
  // It goes out with the status, after the service has returned.
  void writeLast(const grpc::ByteBuffer& message);
  // For threads beside the one that reads. While any is at work, the call is not idle.
  void addWork(int threads);

  // For the watchdog, within Calls::inspect.

  [[nodiscard]] Connection* connection() const { return connection_.get(); }
  // Empty for a stranger, and without authentication.
  [[nodiscard]] const std::string& group() const { return tenant_.name; }
  // Since when it has had nothing to do but wait for its client.
  [[nodiscard]] std::optional<Clock::time_point> idleSince() const;
  [[nodiscard]] std::optional<Clock::time_point> readingSince() const { return reading_; }
  [[nodiscard]] bool isWriting() const { return writing_.has_value(); }
  // How far its client is behind with sending what it owes, or with reading.
  [[nodiscard]] Clock::duration lateness(Clock::time_point now) const;
  [[nodiscard]] std::optional<Clock::time_point> cutAt() const { return cut_; }
  // Ends it with this status.
  void cut(const absl::Status& status);

 private:
  void startWriting(uint64_t bytes);
  void noteMoved(Clock::time_point since, uint64_t bytes);

  Calls& calls_;
  grpc::ServerContext& context_;
  const std::string peer_;
  const std::shared_ptr<Connection> connection_;
  Stream* stream_ = nullptr;
  std::mutex context_mutex_;

  // The mutex of `calls_` guards the rest.
  Tenant tenant_;
  std::optional<Clock::time_point> reading_ = Clock::now();
  Owed owed_ = Owed::kNo;
  std::optional<Clock::time_point> writing_;
  uint64_t written_bytes_ = 0;
  Clock::duration behind_{};
  int threads_at_work_ = 0;
  Clock::time_point last_work_;
  std::optional<Clock::time_point> cut_;
};

// There can be one in a process, and it must be made before the gRPC server.
class Calls {
 public:
  Calls(Connections& connections, Ledger& ledger, uint64_t max_message_bytes);

  // Meanwhile no call starts, ends or changes.
  void inspect(const std::function<void(const absl::flat_hash_set<Call*>&)>& look);
  // Counts the messages that were owed or read. It tells a slow client from a stalled one.
  [[nodiscard]] uint64_t messagesMoved() const { return moved_; }
  [[nodiscard]] uint64_t maxMessageBytes() const { return max_message_bytes_; }

 private:
  friend Call;

  Connections& connections_;
  Ledger& ledger_;
  const uint64_t max_message_bytes_;
  std::mutex mutex_;
  absl::flat_hash_set<Call*> all_;
  std::atomic<uint64_t> moved_ = 0;
};

}  // namespace passmill::server
