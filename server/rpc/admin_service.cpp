#include "server/rpc/admin_service.h"

#include <unistd.h>

#include <csignal>

#include "support/grpc_status.h"

namespace passmill::server {

grpc::Status AdminService::Stop(grpc::ServerContext* context, const v1::StopRequest* /*request*/,
                                v1::StopResponse* response) {
  const absl::StatusOr<Tenant> admin = gate_.admit(*context, /*needs_admin=*/true);
  if (!admin.ok()) return toGrpc(admin.status());
  response->set_pid(getpid());
  kill(getpid(), SIGTERM);
  return grpc::Status::OK;
}

grpc::Status AdminService::ClearCache(grpc::ServerContext* context,
                                      const v1::ClearCacheRequest* /*request*/,
                                      v1::ClearCacheResponse* /*response*/) {
  const absl::StatusOr<Tenant> admin = gate_.admit(*context, /*needs_admin=*/true);
  if (!admin.ok()) return toGrpc(admin.status());
  // The shell that asked a sibling may know nothing of this daemon's shared cache.
  if (Siblings::sent(*context)) return toGrpc(cache_.clear(Cache::Reach::kThisMachine));
  absl::Status status = cache_.clear();
  status.Update(siblings_.clearCache());
  return toGrpc(status);
}

grpc::Status AdminService::EvictCache(grpc::ServerContext* context,
                                      const v1::EvictCacheRequest* request,
                                      v1::EvictCacheResponse* response) {
  const absl::StatusOr<Tenant> admin = gate_.admit(*context, /*needs_admin=*/true);
  if (!admin.ok()) return toGrpc(admin.status());
  const std::optional<storage::Digest> key = storage::digestFromHex(request->key());
  if (!key) return {grpc::INVALID_ARGUMENT, "a key is 64 hexadecimal digits, as --json prints it"};
  const bool passed_on = Siblings::sent(*context);
  const auto own =
      cache_.evict(*key, passed_on ? Cache::Reach::kThisMachine : Cache::Reach::kAllReplicas);
  if (!own.ok()) return toGrpc(own.status());
  const absl::StatusOr<bool> elsewhere = passed_on ? false : siblings_.evict(own->keys);
  response->set_found(own->found || elsewhere.value_or(false));
  return toGrpc(elsewhere.status());
}

}  // namespace passmill::server
