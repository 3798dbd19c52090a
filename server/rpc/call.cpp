#include "server/rpc/call.h"

#include <grpc/grpc.h>
#include <grpcpp/server.h>

#include "server/access/peer.h"

namespace passmill::server {
namespace {

using Clock = Call::Clock;

// A client that moves less than this falls behind.
constexpr double kSlowBytesPerSecond = 256 << 10;
// Nothing shows how much of one message has gone out, so a large one gets the time that this takes.
constexpr double kUsualBytesPerSecond = 10 << 20;

Clock::duration timeToMove(uint64_t bytes, double per_second) {
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(static_cast<double>(bytes) / per_second));
}

thread_local std::unique_ptr<Call> call_of_thread;

class CallHooks final : public grpc::Server::GlobalCallbacks {
 public:
  explicit CallHooks(Calls& calls) : calls_(calls) {}

  void PreSynchronousRequest(grpc::ServerContext* context) override {
    call_of_thread = std::make_unique<Call>(calls_, *context);
  }
  // It comes after the status has been sent.
  void PostSynchronousRequest(grpc::ServerContext* /*context*/) override { call_of_thread.reset(); }

 private:
  Calls& calls_;
};

}  // namespace

Calls::Calls(Connections& connections, Ledger& ledger, uint64_t max_message_bytes)
    : connections_(connections), ledger_(ledger), max_message_bytes_(max_message_bytes) {
  // gRPC deletes it, whatever its header says.
  grpc::Server::SetGlobalCallbacks(new CallHooks(*this));
}

void Calls::inspect(const std::function<void(const absl::flat_hash_set<Call*>&)>& look) {
  const std::scoped_lock lock(mutex_);
  look(all_);
}

Call& Call::current() { return *call_of_thread; }

Call::Call(Calls& calls, grpc::ServerContext& context)
    : calls_(calls),
      context_(context),
      peer_(peerOf(context)),
      connection_(calls.connections_.find(context.peer())) {
  const std::scoped_lock lock(calls_.mutex_);
  calls_.all_.insert(this);
}

Call::~Call() {
  const std::scoped_lock lock(calls_.mutex_);
  calls_.all_.erase(this);
}

absl::Status Call::servedBy(Tenant tenant, Stream& stream,
                            const std::function<absl::Status()>& serve) {
  if (connection_) connection_->noteCall(tenant.name);
  stream_ = &stream;
  std::unique_lock lock(calls_.mutex_);
  tenant_ = std::move(tenant);
  reading_.reset();
  lock.unlock();
  absl::Status status = serve();
  if (connection_) connection_->noteMessage(0);
  lock.lock();
  if (!writing_) writing_ = Clock::now();
  return status;
}

Caller Call::caller() {
  return {.peer = peer_,
          .tenant = tenant_,
          .has_left =
              [this] {
                // gRPC lets only a few threads wait on one call at a time.
                const std::scoped_lock lock(context_mutex_);
                return context_.IsCancelled();
              },
          .on_progress = {}};
}

absl::StatusOr<bool> Call::read(google::protobuf::Message& message, Owed owed) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(calls_.mutex_);
  reading_ = start;
  owed_ = owed;
  lock.unlock();
  grpc::ByteBuffer bytes;
  const bool arrived = stream_->Read(&bytes);
  lock.lock();
  reading_.reset();
  if (owed == Owed::kYes) noteMoved(start, bytes.Length());
  lock.unlock();
  if (!arrived && connection_) connection_->noteLostMessage();
  if (!arrived) return false;
  if (connection_) connection_->noteMessage(bytes.Length());
  absl::Status parsed = parseMessage(bytes, message, calls_.max_message_bytes_,
                                     Account(calls_.ledger_, tenant_.name));
  if (!parsed.ok()) return parsed;
  return true;
}

void Call::startWriting(uint64_t bytes) {
  const std::scoped_lock lock(calls_.mutex_);
  writing_ = Clock::now();
  written_bytes_ = bytes;
}

bool Call::write(const google::protobuf::Message& message) {
  const Clock::time_point start = Clock::now();
  const grpc::ByteBuffer bytes = toWire(message);
  const uint64_t size = bytes.Length();
  startWriting(size);
  const bool sent = stream_->Write(bytes);
  const std::scoped_lock lock(calls_.mutex_);
  writing_.reset();
  // Progress and heartbeats say nothing of the client, and take no time unless it is stalled.
  if (constexpr uint64_t kChunk = 1024; size > kChunk) noteMoved(start, size);
  return sent;
}

void Call::writeLast(const grpc::ByteBuffer& message) {
  startWriting(message.Length());
  stream_->WriteLast(message, {});
}

void Call::noteMoved(Clock::time_point since, uint64_t bytes) {
  behind_ = std::max(Clock::duration::zero(),
                     behind_ + (Clock::now() - since) - timeToMove(bytes, kSlowBytesPerSecond));
  ++calls_.moved_;
}

void Call::addWork(int threads) {
  const std::scoped_lock lock(calls_.mutex_);
  threads_at_work_ += threads;
  last_work_ = Clock::now();
  if (threads_at_work_ == 0 && owed_ == Owed::kNo) behind_ = {};
}

std::optional<Clock::time_point> Call::idleSince() const {
  if (threads_at_work_ > 0 || (!reading_ && !writing_)) return std::nullopt;
  return std::max({last_work_, reading_.value_or(last_work_), writing_.value_or(last_work_)});
}

Clock::duration Call::lateness(Clock::time_point now) const {
  Clock::duration late{};
  if (reading_ && owed_ == Owed::kYes) late = behind_ + (now - *reading_);
  if (!writing_) return late;
  return std::max(late,
                  behind_ + (now - *writing_) - timeToMove(written_bytes_, kUsualBytesPerSecond));
}

void Call::cut(const absl::Status& status) {
  cut_ = Clock::now();
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(status.code()),
                               std::string(status.message()).c_str(), nullptr);
}

}  // namespace passmill::server
