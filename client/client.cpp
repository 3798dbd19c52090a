#include "client/client.h"

#include <grpcpp/grpcpp.h>
#include <poll.h>
#include <sys/syscall.h>

#include <mutex>
#include <optional>

#include "client/private_daemon.h"
#include "passmill/v1/admin.grpc.pb.h"
#include "passmill/v1/compiler.grpc.pb.h"
#include "posix/places.h"
#include "posix/unique_fd.h"
#include "proto/grpc_status.h"
#include "proto/results.h"

namespace passmill {
namespace {

using Channel = std::shared_ptr<grpc::Channel>;

constexpr size_t kMaxUnaryBytes = size_t{4} << 20;
constexpr size_t kChunkBytes = size_t{1} << 20;
// A private daemon may exit just as we meet it.
constexpr int kPrivateAttempts = 5;
// For a daemon that has stopped answering. One that works replies at the request's own timeout.
constexpr double kTimeoutGraceSeconds = 10;
constexpr double kQuerySeconds = 120;

void setTimeout(grpc::ClientContext& context, double seconds) {
  constexpr double kMaxSeconds = 1e8;
  context.set_deadline(
      std::chrono::system_clock::now() +
      std::chrono::milliseconds(static_cast<int64_t>(std::min(seconds, kMaxSeconds) * 1000)));
}

grpc::Status compileInChunks(const Channel& channel, grpc::ClientContext& context,
                             const v1::CompileRequest& request,
                             const Client::OnProgress& on_progress, v1::CompileResponse& response) {
  const auto stub = v1::Compiler::NewStub(channel);
  const auto stream = stub->CompileStream(&context);
  v1::CompileStreamRequest sent;
  *sent.mutable_start()->mutable_request() = request;
  std::string().swap(*sent.mutable_start()->mutable_request()->mutable_module());
  sent.mutable_start()->set_module_size(request.module().size());
  for (size_t offset = 0; stream->Write(sent) && offset < request.module().size();
       offset += kChunkBytes) {
    sent.set_chunk(request.module().substr(offset, kChunkBytes));
  }
  stream->WritesDone();

  std::map<uint32_t, std::string> outputs;
  grpc::Status answer(grpc::UNAVAILABLE, "the stream ended without an answer");
  for (v1::CompileStreamResponse received; stream->Read(&received);) {
    if (received.has_progress() && on_progress) on_progress(received.progress());
    if (received.has_output()) outputs[received.output().result()] += received.output().chunk();
    if (received.has_refusal()) {
      answer = {static_cast<grpc::StatusCode>(received.refusal().code()),
                received.refusal().message()};
    }
    if (received.has_done()) {
      response = std::move(*received.mutable_done());
      answer = grpc::Status::OK;
    }
  }
  uint32_t index = 0;
  for (v1::Result& result : *response.mutable_results())
    result.set_output(std::move(outputs[index++]));
  const grpc::Status end = stream->Finish();
  return answer.ok() || end.ok() ? answer : end;
}

}  // namespace

class Client::Connection {
 public:
  using Rpc = std::function<grpc::Status(const Channel&, grpc::ClientContext&)>;

  explicit Connection(std::string server) : server_(std::move(server)) {
    if (server_.empty()) private_.emplace();
  }

  [[nodiscard]] const PrivateDaemon* privateDaemon() const {
    return private_ ? &*private_ : nullptr;
  }
  [[nodiscard]] std::string address() const {
    return private_ ? "unix:" + private_->socket().native() : server_;
  }

  // Starts a private daemon if there is none, and then tries again.
  absl::Status call(const Rpc& rpc, bool start = true) {
    if (private_ && !private_->status().ok()) return private_->status();
    for (int attempt = 1;; ++attempt) {
      const Channel used = channel();
      grpc::ClientContext context;
      const grpc::Status status = rpc(used, context);
      // A daemon that is shutting down cancels the calls that it has not yet looked at.
      if (status.error_code() != grpc::UNAVAILABLE && status.error_code() != grpc::CANCELLED) {
        return fromGrpc(status);
      }
      forget(used);
      if (!private_ || !start || attempt == kPrivateAttempts) {
        return absl::UnavailableError("no service at " + address() + ": " + status.error_message());
      }
      if (absl::Status started = private_->ensureRunning(); !started.ok()) return started;
    }
  }

  template <class Service, class Request, class Response>
  absl::StatusOr<Response> query(grpc::Status (Service::Stub::*method)(grpc::ClientContext*,
                                                                       const Request&, Response*),
                                 const Request& request, bool start = true) {
    Response response;
    absl::Status status = call(
        [&](const Channel& channel, grpc::ClientContext& context) {
          setTimeout(context, kQuerySeconds);
          return (Service::NewStub(channel).get()->*method)(&context, request, &response);
        },
        start);
    if (!status.ok()) return status;
    return response;
  }

 private:
  Channel channel() {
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
    channel_ = grpc::CreateCustomChannel(socket.empty() ? server_ : grpcAddressOf(socket),
                                         grpc::InsecureChannelCredentials(), arguments);
    return channel_;
  }

  void forget(const Channel& broken) {
    const std::scoped_lock lock(mutex_);
    if (channel_ == broken) channel_.reset();
  }

  const std::string server_;
  std::optional<PrivateDaemon> private_;
  std::mutex mutex_;
  Channel channel_;
};

Client::Client(std::string server)
    : connection_(std::make_unique<Connection>(
          server.empty() ? environmentVariable("PASSMILL_SERVER") : std::move(server))) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

bool Client::isPrivate() const { return connection_->privateDaemon() != nullptr; }

std::string Client::address() const { return connection_->address(); }

absl::StatusOr<v1::CompileResponse> Client::compile(const v1::CompileRequest& request,
                                                    const OnProgress& on_progress) {
  size_t bytes = request.module().size();
  for (const std::string& library : request.options().libraries()) bytes += library.size();
  const bool large = bytes > kMaxUnaryBytes;
  if (large) {
    const absl::StatusOr<v1::DescribeResponse> daemon = describe();
    if (!daemon.ok()) return daemon.status();
    if (const uint64_t limit = daemon->limits().input_bytes(); bytes > limit) {
      return failedResponse(request, inputTooLarge(limit));
    }
  }

  v1::CompileResponse response;
  absl::Status status =
      connection_->call([&](const Channel& channel, grpc::ClientContext& context) {
        if (request.timeout_seconds() > 0) {
          setTimeout(context, request.timeout_seconds() + kTimeoutGraceSeconds);
        }
        return large || on_progress
                   ? compileInChunks(channel, context, request, on_progress, response)
                   : v1::Compiler::NewStub(channel)->Compile(&context, request, &response);
      });
  if (!status.ok()) return status;
  return response;
}

absl::StatusOr<std::string> Client::bundle(const v1::BundleRequest& request) {
  auto response = connection_->query<v1::Compiler>(&v1::Compiler::Stub::Bundle, request);
  if (!response.ok()) return response.status();
  return std::move(*response->mutable_bundle());
}

absl::StatusOr<v1::DescribeResponse> Client::describe() {
  return connection_->query<v1::Compiler>(&v1::Compiler::Stub::Describe, v1::DescribeRequest());
}

absl::StatusOr<v1::GetStatsResponse> Client::stats() {
  return connection_->query<v1::Compiler>(&v1::Compiler::Stub::GetStats, v1::GetStatsRequest());
}

absl::Status Client::clearCache() {
  return connection_->query<v1::Admin>(&v1::Admin::Stub::ClearCache, v1::ClearCacheRequest())
      .status();
}

absl::StatusOr<bool> Client::evict(const std::string& key) {
  v1::EvictCacheRequest request;
  request.set_key(validUtf8(key));
  const auto response = connection_->query<v1::Admin>(&v1::Admin::Stub::EvictCache, request);
  if (!response.ok()) return response.status();
  return response->found();
}

absl::StatusOr<bool> Client::stop() {
  const auto response =
      connection_->query<v1::Admin>(&v1::Admin::Stub::Stop, v1::StopRequest(), /*start=*/false);
  if (!response.ok()) {
    if (isPrivate() && !isListening(connection_->privateDaemon()->socket())) return false;
    return response.status();
  }
  if (isPrivate()) {
    // The daemon waits for its connections to close.
    connection_ = std::make_unique<Connection>("");
    const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, response->pid(), 0)));
    pollfd exited{.fd = process.get(), .events = POLLIN, .revents = 0};
    if (process) TEMP_FAILURE_RETRY(poll(&exited, 1, -1));
  }
  return true;
}

}  // namespace passmill
