#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "server/request/admission.h"
#include "server/schedule/dispatcher.h"
#include "server/workers/nursery.h"

namespace passmill::server {

// The other end of a request.
struct Caller {
  std::string peer;
  Tenant tenant;
  std::function<bool()> has_left;
  // May be empty.
  std::function<void(Flight::Progress)> on_progress;
};

// A response whose results may have their passes apart, still serialized.
struct Reply {
  v1::CompileResponse response;
  // By result; see Claim::packed_passes. It may be shorter.
  std::vector<std::string> packed_passes;

  v1::CompileResponse unpacked() &&;
  // A message that serializes to the same bytes as that, and is good for nothing else.
  v1::CompileResponse forTheWire() &&;
};

// Answers compile requests, whichever RPC they came by.
class RequestHandler {
 public:
  RequestHandler(const Settings& settings, Admission& admission, Nursery& nursery,
                 Dispatcher& dispatcher, Metrics& metrics)
      : settings_(settings),
        admission_(admission),
        nursery_(nursery),
        dispatcher_(dispatcher),
        metrics_(metrics) {}

  // What is known of a request before its module has all come.
  struct Arrival {
    std::chrono::steady_clock::time_point time;
    uint64_t input_bytes;
    absl::StatusOr<Admission::Pass> pass;
    bool too_large;

    // If not, compile needs none of the module to answer.
    [[nodiscard]] bool wanted() const { return pass.ok() && !too_large; }
  };

  Arrival arrive(const Tenant& tenant, const v1::CompileRequest& request, uint64_t module_bytes);

  // Blocks until the request is answered, and counts and logs it.
  absl::Status compile(const Arrival& arrival, v1::CompileRequest request, const Caller& caller,
                       Reply& reply);

  // How long a caller that met overload should wait.
  [[nodiscard]] uint32_t retryDelayMillis() const;

 private:
  class Request;

  const Settings& settings_;
  Admission& admission_;
  Nursery& nursery_;
  Dispatcher& dispatcher_;
  Metrics& metrics_;
  std::atomic<uint64_t> lanes_ = 0;
};

}  // namespace passmill::server
