#include "server/rpc/build_service.h"

#include "support/chunks.h"

namespace passmill::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kHeartbeatInterval = std::chrono::milliseconds(500);

// The empty messages that tell a client to send, and then that the daemon is alive.
template <class Response>
class Heartbeat {
 public:
  explicit Heartbeat(Call& call) : call_(call) {}

  void sendIfDue() {
    if (Clock::now() < next_) return;
    call_.write(Response());
    next_ = Clock::now() + kHeartbeatInterval;
  }

 private:
  Call& call_;
  Clock::time_point next_;
};

// A stream of one `start` and then chunks.
template <class Response, class Request>
class Incoming {
 public:
  explicit Incoming(Call& call) : heartbeat(call), call_(call) {}

  absl::StatusOr<typename Request::Start> start() {
    Request first;
    if (absl::Status read = readRequest(call_, first); !read.ok()) return read;
    if (first.has_start()) return std::move(*first.mutable_start());
    return absl::InvalidArgumentError("the stream's first message must be a start");
  }

  absl::StatusOr<std::string> take(uint64_t size) {
    std::string bytes;
    bytes.reserve(size);
    for (heartbeat.sendIfDue(); bytes.size() < size; heartbeat.sendIfDue()) {
      if (unread_.empty()) {
        const absl::StatusOr<bool> arrived = call_.read(last_, Call::Owed::kYes);
        if (!arrived.ok()) return arrived.status();
        if (!*arrived || !last_.has_chunk()) {
          return absl::InvalidArgumentError("the stream has fewer bytes than its start says");
        }
        unread_ = last_.chunk();
      }
      const std::string_view piece = unread_.substr(0, size - bytes.size());
      bytes += piece;
      unread_.remove_prefix(piece.size());
    }
    // It may have been as large as the input.
    if (unread_.empty()) last_ = Request();
    return bytes;
  }

  Upload upload() {
    return [this](uint64_t size) { return take(size); };
  }

  Heartbeat<Response> heartbeat;

 private:
  Call& call_;
  Request last_;
  // Of last_.
  std::string_view unread_;
};

template <class Response>
bool writeChunks(Call& call, Response& message, std::string_view bytes) {
  return sendInChunks(bytes, [&](std::string_view chunk) {
    message.mutable_chunk()->assign(chunk);
    return call.write(message);
  });
}

}  // namespace

BuildService::BuildService(const Doorway& doorway, ToolHandler& tools, Published& published,
                           BuildMetrics& metrics)
    : Router(doorway), tools_(tools), published_(published), metrics_(metrics) {
  route("Greet", &BuildService::greet);
  route("RunTool", &BuildService::runTool);
  route("Publish", &BuildService::publish);
  route("GetPublished", &BuildService::getPublished);
  route("CountCommand", &BuildService::countCommand);
}

absl::StatusOr<v1::GreetResponse> BuildService::greet(Call& call, const v1::GreetRequest& request) {
  return tools_.greet(request, call.tenant());
}

absl::Status BuildService::runTool(Call& call) {
  Incoming<v1::RunToolResponse, v1::RunToolRequest> incoming(call);
  const auto start = incoming.start();
  if (!start.ok()) return start.status();
  Caller caller = call.caller();
  caller.on_progress = [&](Flight::Progress) { incoming.heartbeat.sendIfDue(); };
  absl::StatusOr<Product> product = tools_.run(*start, incoming.upload(), caller);
  if (!product.ok()) return product.status();

  v1::RunToolResponse message;
  writeChunks(call, message, *product->output);
  *message.mutable_done() = std::move(*product->entry.mutable_result());
  call.writeLast(toWire(message));
  return absl::OkStatus();
}

absl::Status BuildService::publish(Call& call) {
  Incoming<v1::PublishResponse, v1::PublishRequest> incoming(call);
  const auto start = incoming.start();
  if (!start.ok()) return start.status();
  return published_.put(*start, incoming.upload(), call.tenant());
}

absl::Status BuildService::getPublished(Call& call) {
  v1::GetPublishedRequest request;
  if (absl::Status read = readRequest(call, request); !read.ok()) return read;
  Heartbeat<v1::GetPublishedResponse> heartbeat(call);
  const auto deliver = [&](uint32_t index, const std::string* entry) {
    if (entry == nullptr) {
      heartbeat.sendIfDue();
      return !call.context().IsCancelled();
    }
    v1::GetPublishedResponse message;
    message.set_key(index);
    message.set_chunk("");
    return entry->empty() ? call.write(message) : writeChunks(call, message, *entry);
  };
  return published_.get(request, deliver, call.tenant());
}

absl::StatusOr<v1::CountCommandResponse> BuildService::countCommand(
    Call& call, const v1::CountCommandRequest& request) {
  metrics_.countCommand(call.tenant(), request);
  return v1::CountCommandResponse();
}

}  // namespace passmill::server
