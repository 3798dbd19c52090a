#include "server/admin_service.h"

#include <unistd.h>

#include <csignal>

#include "proto/grpc_status.h"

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
  return toGrpc(cache_.clear());
}

grpc::Status AdminService::EvictCache(grpc::ServerContext* context,
                                      const v1::EvictCacheRequest* request,
                                      v1::EvictCacheResponse* response) {
  const absl::StatusOr<Tenant> admin = gate_.admit(*context, /*needs_admin=*/true);
  if (!admin.ok()) return toGrpc(admin.status());
  const std::optional<Key> key = keyFromHex(request->key());
  if (!key) return {grpc::INVALID_ARGUMENT, "a key is 64 hexadecimal digits, as --json prints it"};
  const absl::StatusOr<bool> found = cache_.evict(*key);
  response->set_found(found.value_or(false));
  return toGrpc(found.status());
}

}  // namespace passmill::server
