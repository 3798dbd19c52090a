// Entries that clients made themselves. The daemon cannot check them, so only a caller who may
// publish stores one, and their keys never meet those of the daemon's own results.
#pragma once

#include "passmill/v1/build.pb.h"
#include "server/access/tenant.h"
#include "server/observe/build_metrics.h"
#include "server/request/admission.h"
#include "server/request/upload.h"
#include "server/schedule/result_cache.h"

namespace passmill::server {

class Published {
 public:
  // Told each key's index, and its entry or null. False ends the lookup.
  using Deliver = std::function<bool(uint32_t index, const std::string* entry)>;

  Published(const Settings& settings, Admission& admission, Cache& cache, BuildMetrics& metrics)
      : settings_(settings), admission_(admission), cache_(cache), metrics_(metrics) {}

  absl::Status put(const v1::PublishRequest::Start& start, const Upload& upload,
                   const Tenant& tenant);
  absl::Status get(const v1::GetPublishedRequest& request, const Deliver& deliver,
                   const Tenant& tenant);

 private:
  const Settings& settings_;
  Admission& admission_;
  Cache& cache_;
  BuildMetrics& metrics_;
};

}  // namespace passmill::server
