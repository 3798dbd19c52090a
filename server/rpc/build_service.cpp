#include "server/rpc/build_service.h"

#include "server/access/unix_acceptor.h"
#include "server/lifecycle/transfers.h"
#include "server/rpc/compiler_service.h"
#include "support/chunks.h"
#include "support/grpc_status.h"

namespace passmill::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kHeartbeatInterval = std::chrono::milliseconds(500);

// The empty messages that tell a client to send, and then that the daemon is alive.
template <class Response>
class Heartbeat {
 public:
  explicit Heartbeat(grpc::internal::WriterInterface<Response>& stream) : stream_(stream) {}

  void sendIfDue() {
    if (Clock::now() < next_) return;
    stream_.Write(Response());
    next_ = Clock::now() + kHeartbeatInterval;
  }

 private:
  grpc::internal::WriterInterface<Response>& stream_;
  Clock::time_point next_;
};

// A stream of one `start` and then chunks.
template <class Response, class Request>
class Incoming {
 public:
  explicit Incoming(grpc::ServerReaderWriter<Response, Request>& stream)
      : heartbeat(stream), stream_(stream) {}

  absl::StatusOr<typename Request::Start> start() {
    Request first;
    if (stream_.Read(&first) && first.has_start()) return std::move(*first.mutable_start());
    return absl::InvalidArgumentError("the stream's first message must be a start");
  }

  absl::StatusOr<std::string> take(uint64_t size) {
    std::string bytes;
    bytes.reserve(size);
    for (heartbeat.sendIfDue(); bytes.size() < size; heartbeat.sendIfDue()) {
      if (unread_.empty()) {
        if (!stream_.Read(&last_) || !last_.has_chunk()) {
          return absl::InvalidArgumentError("the stream has fewer bytes than its start says");
        }
        unread_ = last_.chunk();
        ++chunks_moved;
      }
      const std::string_view piece = unread_.substr(0, size - bytes.size());
      bytes += piece;
      unread_.remove_prefix(piece.size());
    }
    return bytes;
  }

  Upload upload() {
    return [this](uint64_t size) { return take(size); };
  }

  Heartbeat<Response> heartbeat;

 private:
  grpc::ServerReaderWriter<Response, Request>& stream_;
  Request last_;
  // Of last_.
  std::string_view unread_;
};

template <class Stream, class Response>
bool writeChunks(Stream& stream, Response& message, std::string_view bytes) {
  return sendInChunks(bytes, [&](std::string_view chunk) {
    message.mutable_chunk()->assign(chunk);
    ++chunks_moved;
    return stream.Write(message);
  });
}

}  // namespace

grpc::Status BuildService::Greet(grpc::ServerContext* context, const v1::GreetRequest* request,
                                 v1::GreetResponse* response) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  absl::StatusOr<v1::GreetResponse> greeting = tools_.greet(*request, *tenant);
  if (!greeting.ok()) return withRetryDelay(greeting.status(), *context, requests_);
  *response = *std::move(greeting);
  return grpc::Status::OK;
}

grpc::Status BuildService::RunTool(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::RunToolResponse, v1::RunToolRequest>* stream) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  Incoming incoming(*stream);
  const auto start = incoming.start();
  if (!start.ok()) return toGrpc(start.status());
  const Caller caller{.peer = peerOf(*context),
                      .tenant = *tenant,
                      .has_left = [&] { return context->IsCancelled(); },
                      .on_progress = [&](Flight::Progress) { incoming.heartbeat.sendIfDue(); }};
  absl::StatusOr<v1::Result> result = tools_.run(*start, incoming.upload(), caller);
  if (!result.ok()) return withRetryDelay(result.status(), *context, requests_);

  v1::RunToolResponse message;
  writeChunks(*stream, message, std::exchange(*result->mutable_output(), ""));
  *message.mutable_done() = *std::move(result);
  stream->WriteLast(message, {});
  return grpc::Status::OK;
}

grpc::Status BuildService::Publish(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::PublishResponse, v1::PublishRequest>* stream) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  Incoming incoming(*stream);
  const auto start = incoming.start();
  if (!start.ok()) return toGrpc(start.status());
  return withRetryDelay(published_.put(*start, incoming.upload(), *tenant), *context, requests_);
}

grpc::Status BuildService::GetPublished(grpc::ServerContext* context,
                                        const v1::GetPublishedRequest* request,
                                        grpc::ServerWriter<v1::GetPublishedResponse>* stream) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  Heartbeat<v1::GetPublishedResponse> heartbeat(*stream);
  const auto deliver = [&](uint32_t index, const std::string* entry) {
    if (entry == nullptr) {
      heartbeat.sendIfDue();
      return !context->IsCancelled();
    }
    v1::GetPublishedResponse message;
    message.set_key(index);
    message.set_chunk("");
    return entry->empty() ? stream->Write(message) : writeChunks(*stream, message, *entry);
  };
  return withRetryDelay(published_.get(*request, deliver, *tenant), *context, requests_);
}

grpc::Status BuildService::CountCommand(grpc::ServerContext* context,
                                        const v1::CountCommandRequest* request,
                                        v1::CountCommandResponse* /*response*/) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (tenant.ok()) metrics_.countCommand(*tenant, *request);
  return toGrpc(tenant.status());
}

}  // namespace passmill::server
