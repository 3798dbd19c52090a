#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <string>

#include "server/request/admission.h"
#include "server/request/caller.h"
#include "server/request/reply.h"
#include "server/schedule/dispatcher.h"
#include "server/workers/nursery.h"
#include "server/workers/ptxas_catalog.h"

namespace passmill::server {

// Answers the requests that need a worker, whichever RPC they came by.
class RequestHandler {
 public:
  RequestHandler(const Settings& settings, Admission& admission, Nursery& nursery,
                 PtxasCatalog& ptxas, Dispatcher& dispatcher, Metrics& metrics)
      : settings_(settings),
        admission_(admission),
        nursery_(nursery),
        ptxas_(ptxas),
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
  absl::StatusOr<Reply> compile(const Arrival& arrival, v1::CompileRequest request,
                                const Caller& caller);

  // Blocks until a worker has made the bundle. It is not cached, and is neither a hit nor a miss.
  // The cache would hold every binary twice, in a copy that --no-cache and eviction do not reach.
  // It takes the binaries out of the request.
  absl::StatusOr<storage::Bytes> bundle(v1::BundleRequest& request, const Caller& caller);

  // How long a caller that met overload should wait.
  [[nodiscard]] uint32_t retryDelayMillis() const;

 private:
  // `common` is what all the request's tasks share.
  absl::StatusOr<Reply> answer(const Arrival& arrival, const v1::CompileRequest& request,
                               const Caller& caller, Task common, Nursery::Freshness freshness);
  void record(const Arrival& arrival, const Caller& caller, const absl::StatusOr<Reply>& reply);

  const Settings& settings_;
  Admission& admission_;
  Nursery& nursery_;
  PtxasCatalog& ptxas_;
  Dispatcher& dispatcher_;
  Metrics& metrics_;
};

}  // namespace passmill::server
