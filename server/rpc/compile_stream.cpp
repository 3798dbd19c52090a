#include "server/rpc/compile_stream.h"

#include <absl/strings/str_cat.h>

#include <future>
#include <list>
#include <map>
#include <semaphore>

#include "server/access/unix_acceptor.h"
#include "server/lifecycle/transfers.h"
#include "support/large_strings.h"
#include "support/omitted_fields.h"

namespace passmill::server {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
// While this many of a stream's modules are compiling, it is not read.
constexpr ptrdiff_t kMaxRunning = 64;
constexpr size_t kMaxIncomplete = 1024;

// The calling thread reads. Each module, once whole, gets a thread that waits for it and writes.
class Session {
 public:
  Session(RequestHandler& handler, Gate& gate, grpc::ServerContext& context, CompileStream& stream)
      : handler_(handler),
        gate_(gate),
        context_(context),
        stream_(stream),
        peer_(peerOf(context)) {}

  absl::Status serve() {
    absl::Status status = gate_.admit(context_).status();
    for (v1::CompileStreamRequest message; status.ok() && stream_.Read(&message);) {
      status = receive(message);
    }
    if (status.ok() && std::ranges::any_of(incoming_, [](const auto& entry) {
          return entry.second.arrival.has_value();
        })) {
      status = absl::InvalidArgumentError("the stream ended in the middle of a module");
    }
    running_.clear();
    return status;
  }

 private:
  struct Incoming {
    Tenant tenant;
    v1::CompileRequest request;
    uint64_t missing_bytes = 0;
    // Empty once it has been answered, if that was before its end.
    std::optional<RequestHandler::Arrival> arrival;
  };

  absl::Status receive(v1::CompileStreamRequest& message) {
    // A stream may outlive its token.
    absl::StatusOr<Tenant> tenant = gate_.admit(context_);
    if (!tenant.ok()) return tenant.status();
    return message.has_start() ? start(message.id(), *std::move(tenant), *message.mutable_start())
                               : append(message.id(), message.chunk());
  }

  absl::Status start(uint64_t id, Tenant tenant, v1::CompileStreamRequest::Start& start) {
    if (incoming_.size() >= kMaxIncomplete || !incoming_.try_emplace(id).second) {
      return absl::InvalidArgumentError(absl::StrCat(
          "module ", id, " was started twice, or more than ", kMaxIncomplete, " are incomplete"));
    }
    Incoming& module = incoming_[id];
    module.tenant = std::move(tenant);
    module.request = std::move(*start.mutable_request());
    const std::string first_bytes = std::exchange(*module.request.mutable_module(), {});
    module.missing_bytes = start.module_size() > 0 ? start.module_size() : first_bytes.size();
    const RequestHandler::Arrival& arrival = module.arrival.emplace(
        handler_.arrive(module.tenant, module.request, module.missing_bytes));
    if (arrival.wanted()) {
      reserveLarge(*module.request.mutable_module(), module.missing_bytes);
    } else {
      launch(id, module);
    }
    return append(id, first_bytes);
  }

  absl::Status append(uint64_t id, const std::string& chunk) {
    const auto found = incoming_.find(id);
    if (found == incoming_.end() || chunk.size() > found->second.missing_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("module ", id, " was not started, or has more bytes than it announced"));
    }
    Incoming& module = found->second;
    if (module.arrival) {
      *module.request.mutable_module() += chunk;
      ++chunks_moved;
    }
    module.missing_bytes -= chunk.size();
    if (module.missing_bytes == 0) {
      launch(id, module);
      incoming_.erase(found);
    }
    return absl::OkStatus();
  }

  void launch(uint64_t id, Incoming& module) {
    if (!module.arrival) return;
    slots_.acquire();
    running_.remove_if([](const std::future<void>& answered) {
      return answered.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    running_.push_back(std::async(
        std::launch::async,
        [this, id, tenant = module.tenant, arrival = std::exchange(module.arrival, std::nullopt),
         request = std::move(module.request)]() mutable {
          answer(id, tenant, *arrival, std::move(request));
          arrival.reset();
          slots_.release();
        }));
  }

  void answer(uint64_t id, const Tenant& tenant, const RequestHandler::Arrival& arrival,
              v1::CompileRequest request) {
    v1::CompileStreamResponse message;
    message.set_id(id);
    const Caller caller{.peer = peer_,
                        .tenant = tenant,
                        .has_left =
                            [this] {
                              // gRPC lets only a few threads wait on one call at a time.
                              const std::scoped_lock lock(context_mutex_);
                              return context_.IsCancelled();
                            },
                        .on_progress =
                            [&](Flight::Progress now) {
                              auto& said = *message.mutable_progress();
                              if (now.done == said.jobs_done() && now.total == said.jobs_total())
                                return;
                              said.set_jobs_done(now.done);
                              said.set_jobs_total(now.total);
                              write(message);
                            }};
    absl::StatusOr<Reply> reply = handler_.compile(arrival, std::move(request), caller);
    if (const absl::Status& status = reply.status(); !status.ok()) {
      message.mutable_refusal()->set_code(status.raw_code());
      message.mutable_refusal()->set_message(std::string(status.message()));
      if (absl::IsResourceExhausted(status)) {
        message.mutable_refusal()->set_retry_after_ms(handler_.retryDelayMillis());
      }
      write(message);
      return;
    }
    if (omitsTimings(context_)) reply->dropTimings();
    v1::CompileResponse response = std::move(*reply).unpacked();
    for (int index = 0; index < response.results_size(); ++index) {
      const std::string output =
          std::exchange(*response.mutable_results(index)->mutable_output(), {});
      for (size_t offset = 0; offset < output.size(); offset += kChunkBytes) {
        message.mutable_output()->set_result(static_cast<uint32_t>(index));
        message.mutable_output()->mutable_chunk()->assign(output, offset, kChunkBytes);
        write(message);
        ++chunks_moved;
      }
    }
    *message.mutable_done() = std::move(response);
    write(message);
  }

  void write(const v1::CompileStreamResponse& message) {
    const std::scoped_lock lock(write_mutex_);
    stream_.Write(message);
  }

  RequestHandler& handler_;
  Gate& gate_;
  grpc::ServerContext& context_;
  CompileStream& stream_;
  const std::string peer_;
  std::mutex context_mutex_;
  std::mutex write_mutex_;
  std::counting_semaphore<kMaxRunning> slots_{kMaxRunning};
  std::map<uint64_t, Incoming> incoming_;
  // Destroying one waits for its thread.
  std::list<std::future<void>> running_;
};

}  // namespace

absl::Status serveCompileStream(RequestHandler& handler, Gate& gate, grpc::ServerContext& context,
                                CompileStream& stream) {
  return Session(handler, gate, context, stream).serve();
}

bool omitsTimings(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find(kOmitHeader);
  return header != context.client_metadata().end() && header->second == kOmitPasses;
}

}  // namespace passmill::server
