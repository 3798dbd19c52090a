#include "passmill/client.h"

#include <google/protobuf/util/field_mask_util.h>
#include <poll.h>
#include <sys/syscall.h>

#include <atomic>

#include "client/connection.h"
#include "passmill/v1/admin.grpc.pb.h"
#include "passmill/v1/compiler.grpc.pb.h"
#include "support/addresses.h"
#include "support/large_strings.h"
#include "support/omitted_fields.h"
#include "support/private_sockets.h"
#include "support/results.h"
#include "support/text.h"
#include "support/unique_fd.h"

namespace passmill {
namespace {

using Attempt = Connection::Attempt;

constexpr size_t kMaxUnaryBytes = size_t{4} << 20;
// Sending less to a replica that refuses it costs about as much as asking first.
constexpr size_t kMaxUnaskedBytes = size_t{256} << 10;
constexpr size_t kChunkBytes = size_t{1} << 20;
// For a daemon that has stopped answering. One that works replies at the request's own timeout.
constexpr double kTimeoutGraceSeconds = 10;
constexpr double kQuerySeconds = 120;
constexpr double kMaxSeconds = 1e8;

CallOptions within(double seconds, CallOptions options) {
  const std::chrono::milliseconds limit(
      static_cast<int64_t>(std::min(seconds, kMaxSeconds) * 1000));
  options.deadline = std::min(options.deadline, std::chrono::system_clock::now() + limit);
  return options;
}

template <class Service, class Request, class Response>
absl::StatusOr<Response> query(Connection& connection,
                               grpc::Status (Service::Stub::*method)(grpc::ClientContext*,
                                                                     const Request&, Response*),
                               const Request& request, const CallOptions& options = {},
                               double seconds = kQuerySeconds) {
  Response response;
  absl::Status status = connection.call(
      [&](Attempt& attempt) {
        return (Service::NewStub(attempt.channel).get()->*method)(&attempt.context, request,
                                                                  &response);
      },
      within(seconds, options));
  if (!status.ok()) return status;
  return response;
}

// It does not copy the module first, which may have hundreds of megabytes.
v1::CompileRequest withoutModule(const v1::CompileRequest& request) {
  using google::protobuf::util::FieldMaskUtil;
  google::protobuf::FieldMask fields =
      FieldMaskUtil::GetFieldMaskForAllFields<v1::CompileRequest>();
  auto& names = *fields.mutable_paths();
  names.erase(std::find(names.begin(), names.end(), "module"));
  v1::CompileRequest rest;
  FieldMaskUtil::MergeMessageTo(request, fields, {}, &rest);
  return rest;
}

// An output's size is not announced. Growing in long steps costs only addresses, and saves copies.
void append(std::string& output, const std::string& chunk) {
  constexpr size_t kStep = 16;
  if (!output.empty() && output.size() + chunk.size() > output.capacity()) {
    reserveLarge(output, output.size() + std::max(output.size(), kStep * chunk.size()));
  }
  output += chunk;
}

// `request` is without its module.
grpc::Status compileInChunks(Attempt& attempt, const v1::CompileRequest& request,
                             const std::string& module, const CallOptions::OnProgress& on_progress,
                             v1::CompileResponse& response) {
  const auto stub = v1::Compiler::NewStub(attempt.channel);
  const auto stream = stub->CompileStream(&attempt.context);
  v1::CompileStreamRequest sent;
  *sent.mutable_start()->mutable_request() = request;
  sent.mutable_start()->set_module_size(module.size());
  for (size_t offset = 0; stream->Write(sent) && offset < module.size(); offset += kChunkBytes) {
    sent.mutable_chunk()->assign(module, offset, kChunkBytes);
  }
  stream->WritesDone();

  std::map<uint32_t, std::string> outputs;
  grpc::Status answer(grpc::UNAVAILABLE, "the stream ended without an answer");
  for (v1::CompileStreamResponse received; stream->Read(&received);) {
    if (received.has_progress() && on_progress) on_progress(received.progress());
    if (received.has_output())
      append(outputs[received.output().result()], received.output().chunk());
    if (received.has_refusal()) {
      answer = {static_cast<grpc::StatusCode>(received.refusal().code()),
                received.refusal().message()};
      attempt.retry_after = std::chrono::milliseconds(received.refusal().retry_after_ms());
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

// Asks the daemon of an attempt for its input limit, and whether it has the toolchain.
grpc::Status askBeforeUpload(const Connection& connection, Attempt& upload,
                             const std::string& toolchain, const CallOptions& options,
                             uint64_t& limit) {
  const auto stub = v1::Compiler::NewStub(upload.channel);
  const auto ask = [&](const Connection::Rpc& rpc) {
    Attempt question;
    grpc::Status status = connection.send(rpc, within(kQuerySeconds, options), question);
    upload.retry_after = question.retry_after;
    return status;
  };
  v1::DescribeResponse daemon;
  grpc::Status status =
      ask([&](Attempt& each) { return stub->Describe(&each.context, {}, &daemon); });
  limit = daemon.limits().input_bytes();
  if (toolchain.empty() || daemon.toolchain().empty() || daemon.toolchain() == toolchain)
    return status;
  // The daemon words the refusal, and counts it for its operator.
  v1::CompileRequest empty;
  empty.set_require_toolchain(toolchain);
  v1::CompileResponse unused;
  return ask([&](Attempt& each) { return stub->Compile(&each.context, empty, &unused); });
}

// Never starts a daemon, and so does not try again.
absl::Status askToStop(Connection& connection) {
  v1::StopResponse response;
  Attempt only;
  return connection.callOnce(
      [&](Attempt& attempt) {
        return v1::Admin::NewStub(attempt.channel)->Stop(&attempt.context, {}, &response);
      },
      within(kQuerySeconds, {}), only);
}

// The daemon of this socket and its siblings. Whether there were any.
absl::StatusOr<bool> stopPrivateDaemons(const std::filesystem::path& own) {
  std::vector<std::filesystem::path> sockets = siblingSockets(own);
  sockets.push_back(own);
  absl::Status status;
  std::vector<UniqueFd> processes;
  for (const std::filesystem::path& socket : sockets) {
    // The number in the reply would be some other process's here if the daemon is in a container.
    const std::optional<pid_t> pid = listenerOn(socket);
    if (!pid) continue;
    processes.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, *pid, 0)));
    Connection connection(ClientOptions{.server = "unix:" + socket.native()});
    if (const absl::Status asked = askToStop(connection); !asked.ok() && isListening(socket)) {
      status.Update(asked);
      processes.pop_back();
    }
  }
  for (const UniqueFd& process : processes) {
    pollfd exited{.fd = process.get(), .events = POLLIN, .revents = 0};
    if (process) TEMP_FAILURE_RETRY(poll(&exited, 1, -1));
  }
  if (!status.ok()) return status;
  return !processes.empty();
}

}  // namespace

Client::Client(std::string server) : Client(ClientOptions{.server = std::move(server)}) {}

Client::Client(ClientOptions options)
    : connection_(std::make_shared<Connection>(std::move(options))) {}

bool Client::isPrivate() const { return connection_->privateDaemon() != nullptr; }

std::string Client::address() const { return connection_->address(); }

std::string Client::requiredToolchain() const { return connection_->requiredToolchain(); }

absl::StatusOr<v1::CompileResponse> Client::compile(const v1::CompileRequest& request,
                                                    const CallOptions& options) {
  const absl::StatusOr<v1::Priority> priority =
      request.priority() == v1::PRIORITY_UNSPECIFIED ? connection_->priority() : request.priority();
  if (!priority.ok()) return priority.status();
  const std::string toolchain = request.require_toolchain().empty()
                                    ? validUtf8(connection_->requiredToolchain())
                                    : request.require_toolchain();
  size_t bytes = request.module().size();
  for (const std::string& library : request.options().libraries()) bytes += library.size();
  const bool large = bytes > kMaxUnaryBytes;
  const bool asks_first = large || (!toolchain.empty() && bytes > kMaxUnaskedBytes);

  const bool in_chunks = large || options.on_progress;
  const bool as_given =
      !in_chunks && *priority == request.priority() && toolchain == request.require_toolchain();
  v1::CompileRequest completed;
  if (!as_given) {
    // Reflection takes longer to set up than a small module to copy.
    completed = large ? withoutModule(request) : request;
    if (in_chunks) completed.clear_module();
    completed.set_priority(*priority);
    completed.set_require_toolchain(toolchain);
  }
  const v1::CompileRequest& sent = as_given ? request : completed;
  v1::CompileResponse response;
  const CallOptions bounded =
      request.timeout_seconds() > 0
          ? within(request.timeout_seconds() + kTimeoutGraceSeconds, options)
          : options;
  const auto rpc = [&](Attempt& attempt) {
    uint64_t limit = UINT64_MAX;
    if (asks_first) {
      grpc::Status asked = askBeforeUpload(*connection_, attempt, toolchain, bounded, limit);
      if (!asked.ok()) return asked;
    }
    if (bytes > limit) {
      response = failedResponse(request, inputTooLarge(limit));
      return grpc::Status();
    }
    if (!options.timings) attempt.context.AddMetadata(kOmitHeader, kOmitPasses);
    if (in_chunks)
      return compileInChunks(attempt, completed, request.module(), options.on_progress, response);
    return v1::Compiler::NewStub(attempt.channel)->Compile(&attempt.context, sent, &response);
  };
  absl::Status status = toolchain.empty() ? connection_->call(rpc, bounded)
                                          : connection_->callWhoeverHas(
                                                {.toolchain = toolchain, .tool = ""}, rpc, bounded);
  if (!status.ok()) return status;
  return response;
}

absl::StatusOr<std::string> Client::bundle(const v1::BundleRequest& request,
                                           const CallOptions& options) {
  // It waits for a worker, as a compile does.
  auto response =
      query<v1::Compiler>(*connection_, &v1::Compiler::Stub::Bundle, request, options, kMaxSeconds);
  if (!response.ok()) return response.status();
  return std::move(*response->mutable_bundle());
}

absl::StatusOr<v1::DescribeResponse> Client::describe(const CallOptions& options) {
  return query<v1::Compiler>(*connection_, &v1::Compiler::Stub::Describe, v1::DescribeRequest(),
                             options);
}

absl::StatusOr<v1::GetStatsResponse> Client::stats(const CallOptions& options) {
  return query<v1::Compiler>(*connection_, &v1::Compiler::Stub::GetStats, v1::GetStatsRequest(),
                             options);
}

absl::Status Client::clearCache() {
  const auto rpc = [](Attempt& attempt) {
    v1::ClearCacheResponse response;
    return v1::Admin::NewStub(attempt.channel)->ClearCache(&attempt.context, {}, &response);
  };
  return connection_->callAll(rpc, within(kQuerySeconds, {}));
}

absl::StatusOr<bool> Client::evict(const std::string& key) {
  v1::EvictCacheRequest request;
  request.set_key(validUtf8(key));
  std::atomic<bool> found = false;
  const auto rpc = [&](Attempt& attempt) {
    v1::EvictCacheResponse response;
    grpc::Status status =
        v1::Admin::NewStub(attempt.channel)->EvictCache(&attempt.context, request, &response);
    if (response.found()) found = true;
    return status;
  };
  if (absl::Status status = connection_->callAll(rpc, within(kQuerySeconds, {})); !status.ok())
    return status;
  return found.load();
}

absl::StatusOr<bool> Client::stop() {
  const PrivateDaemon* daemon = connection_->privateDaemon();
  if (daemon == nullptr) {
    if (absl::Status status = askToStop(*connection_); !status.ok()) return status;
    return true;
  }
  if (absl::Status usable = daemon->claimFolder(); !usable.ok()) return usable;
  // A daemon waits for its connections to close.
  connection_->close();
  return stopPrivateDaemons(daemon->socket());
}

}  // namespace passmill
