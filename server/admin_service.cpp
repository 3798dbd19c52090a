#include "server/admin_service.h"

#include <unistd.h>

#include <csignal>

namespace passmill::server {

grpc::Status AdminService::Stop(grpc::ServerContext* /*context*/,
                                const v1::StopRequest* /*request*/, v1::StopResponse* response) {
  response->set_pid(getpid());
  kill(getpid(), SIGTERM);
  return grpc::Status::OK;
}

grpc::Status AdminService::ClearCache(grpc::ServerContext* /*context*/,
                                      const v1::ClearCacheRequest* /*request*/,
                                      v1::ClearCacheResponse* /*response*/) {
  if (cache_.clear()) return grpc::Status::OK;
  return {grpc::FAILED_PRECONDITION, "some entries of the disk cache cannot be removed"};
}

grpc::Status AdminService::EvictCache(grpc::ServerContext* /*context*/,
                                      const v1::EvictCacheRequest* request,
                                      v1::EvictCacheResponse* response) {
  const std::optional<Key> key = keyFromHex(request->key());
  if (!key) return {grpc::INVALID_ARGUMENT, "a key is 64 hexadecimal digits, as --json prints it"};
  response->set_found(cache_.evict(*key));
  return grpc::Status::OK;
}

}  // namespace passmill::server
