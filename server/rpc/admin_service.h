#pragma once

#include "passmill/v1/admin.grpc.pb.h"
#include "server/access/gate.h"
#include "server/rpc/siblings.h"
#include "server/schedule/result_cache.h"

namespace passmill::server {

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(Gate& gate, Cache& cache, const Siblings& siblings)
      : gate_(gate), cache_(cache), siblings_(siblings) {}

  grpc::Status Stop(grpc::ServerContext* context, const v1::StopRequest* request,
                    v1::StopResponse* response) override;
  grpc::Status ClearCache(grpc::ServerContext* context, const v1::ClearCacheRequest* request,
                          v1::ClearCacheResponse* response) override;
  grpc::Status EvictCache(grpc::ServerContext* context, const v1::EvictCacheRequest* request,
                          v1::EvictCacheResponse* response) override;

 private:
  Gate& gate_;
  Cache& cache_;
  const Siblings& siblings_;
};

}  // namespace passmill::server
