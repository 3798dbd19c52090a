#pragma once

#include "passmill/v1/admin.grpc.pb.h"
#include "server/rpc/router.h"
#include "server/rpc/siblings.h"
#include "server/schedule/result_cache.h"

namespace passmill::server {

class AdminService final : public Router<v1::Admin, AdminService> {
 public:
  AdminService(const Doorway& doorway, Cache& cache, const Siblings& siblings);

 private:
  absl::StatusOr<v1::StopResponse> stop(Call& call, const v1::StopRequest& request);
  absl::StatusOr<v1::ClearCacheResponse> clearCache(Call& call,
                                                    const v1::ClearCacheRequest& request);
  absl::StatusOr<v1::EvictCacheResponse> evictCache(Call& call,
                                                    const v1::EvictCacheRequest& request);

  Cache& cache_;
  const Siblings& siblings_;
};

}  // namespace passmill::server
