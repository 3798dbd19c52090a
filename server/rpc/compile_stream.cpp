#include "server/rpc/compile_stream.h"

#include <absl/strings/str_cat.h>

#include <future>
#include <list>
#include <map>
#include <semaphore>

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
  Session(RequestHandler& handler, Gate& gate, Call& call)
      : handler_(handler), gate_(gate), call_(call) {}

  absl::Status serve() {
    absl::Status status;
    while (status.ok()) {
      v1::CompileStreamRequest message;
      const absl::StatusOr<bool> arrived =
          call_.read(message, uploads_ > 0 ? Call::Owed::kYes : Call::Owed::kNo);
      if (!arrived.value_or(true)) break;
      status = arrived.ok() ? receive(message) : arrived.status();
    }
    if (status.ok() && uploads_ > 0) {
      status = absl::InvalidArgumentError("the stream ended in the middle of a module");
    }
    incoming_.clear();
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
    absl::StatusOr<Tenant> tenant = gate_.admit(call_.context());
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
    const uint64_t first_bytes = module.request.module().size();
    const uint64_t size = start.module_size() > 0 ? start.module_size() : first_bytes;
    if (first_bytes > size) return tooManyBytes(id);
    module.missing_bytes = size - first_bytes;
    ++uploads_;
    if (module.arrival.emplace(handler_.arrive(module.tenant, module.request, size)).wanted()) {
      reserveLarge(*module.request.mutable_module(), size);
    } else {
      launch(id, module);
    }
    return append(id, "");
  }

  static absl::Status tooManyBytes(uint64_t id) {
    return absl::InvalidArgumentError(
        absl::StrCat("module ", id, " was not started, or has more bytes than it announced"));
  }

  absl::Status append(uint64_t id, const std::string& chunk) {
    const auto found = incoming_.find(id);
    if (found == incoming_.end() || chunk.size() > found->second.missing_bytes)
      return tooManyBytes(id);
    Incoming& module = found->second;
    if (module.arrival) *module.request.mutable_module() += chunk;
    module.missing_bytes -= chunk.size();
    if (module.missing_bytes == 0) {
      launch(id, module);
      incoming_.erase(found);
    }
    return absl::OkStatus();
  }

  void launch(uint64_t id, Incoming& module) {
    if (!module.arrival) return;
    --uploads_;
    // Only what was admitted may have a thread.
    if (!module.arrival->pass.ok()) {
      answer(id, module.tenant, *module.arrival, std::move(module.request));
      module.arrival.reset();
      return;
    }
    slots_.acquire();
    call_.addWork(1);
    running_.remove_if([](const std::future<void>& answered) {
      return answered.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    running_.push_back(std::async(
        std::launch::async,
        [this, id, tenant = module.tenant, arrival = std::exchange(module.arrival, std::nullopt),
         request = std::move(module.request)]() mutable {
          answer(id, tenant, *arrival, std::move(request));
          arrival.reset();
          call_.addWork(-1);
          slots_.release();
        }));
  }

  void answer(uint64_t id, const Tenant& tenant, const RequestHandler::Arrival& arrival,
              v1::CompileRequest request) {
    v1::CompileStreamResponse message;
    message.set_id(id);
    Caller caller = call_.caller();
    caller.tenant = tenant;
    caller.on_progress = [&](Flight::Progress now) {
      auto& said = *message.mutable_progress();
      if (now.done == said.jobs_done() && now.total == said.jobs_total()) return;
      said.set_jobs_done(now.done);
      said.set_jobs_total(now.total);
      write(message);
    };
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
    if (omitsTimings(call_.context())) reply->dropTimings();
    uint32_t index = 0;
    for (const storage::Bytes& output : reply->outputs()) {
      for (size_t offset = 0; offset < output->size(); offset += kChunkBytes) {
        // The chunk is copied only when it is its turn.
        const std::scoped_lock lock(write_mutex_);
        chunk_.set_id(id);
        chunk_.mutable_output()->set_result(index);
        chunk_.mutable_output()->mutable_chunk()->assign(*output, offset, kChunkBytes);
        if (!call_.write(chunk_)) return;
      }
      ++index;
    }
    *message.mutable_done() = reply->takeAllButOutputs();
    write(message);
  }

  void write(const v1::CompileStreamResponse& message) {
    const std::scoped_lock lock(write_mutex_);
    call_.write(message);
    chunk_.Clear();
  }

  RequestHandler& handler_;
  Gate& gate_;
  Call& call_;
  std::mutex write_mutex_;
  v1::CompileStreamResponse chunk_;
  std::counting_semaphore<kMaxRunning> slots_{kMaxRunning};
  std::map<uint64_t, Incoming> incoming_;
  // Those of them that have not been answered.
  size_t uploads_ = 0;
  // Destroying one waits for its thread.
  std::list<std::future<void>> running_;
};

}  // namespace

absl::Status serveCompileStream(RequestHandler& handler, Gate& gate, Call& call) {
  return Session(handler, gate, call).serve();
}

bool omitsTimings(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find(kOmitHeader);
  return header != context.client_metadata().end() && header->second == kOmitPasses;
}

}  // namespace passmill::server
