#include "server/rpc/admin_service.h"

#include <unistd.h>

#include <csignal>

namespace passmill::server {

AdminService::AdminService(const Doorway& doorway, Cache& cache, const Siblings& siblings)
    : Router(doorway, /*needs_admin=*/true), cache_(cache), siblings_(siblings) {
  route("Stop", &AdminService::stop);
  route("ClearCache", &AdminService::clearCache);
  route("EvictCache", &AdminService::evictCache);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the router takes members.
absl::StatusOr<v1::StopResponse> AdminService::stop(Call& /*call*/,
                                                    const v1::StopRequest& /*request*/) {
  v1::StopResponse response;
  response.set_pid(getpid());
  kill(getpid(), SIGTERM);
  return response;
}

absl::StatusOr<v1::ClearCacheResponse> AdminService::clearCache(
    Call& call, const v1::ClearCacheRequest& /*request*/) {
  // The shell that asked a sibling may know nothing of this daemon's shared cache.
  const bool passed_on = Siblings::sent(call.context());
  absl::Status status =
      cache_.clear(passed_on ? Cache::Reach::kThisMachine : Cache::Reach::kAllReplicas);
  if (!passed_on) status.Update(siblings_.clearCache());
  if (!status.ok()) return status;
  return v1::ClearCacheResponse();
}

absl::StatusOr<v1::EvictCacheResponse> AdminService::evictCache(
    Call& call, const v1::EvictCacheRequest& request) {
  const std::optional<storage::Digest> key = storage::digestFromHex(request.key());
  if (!key)
    return absl::InvalidArgumentError("a key is 64 hexadecimal digits, as --json prints it");
  const bool passed_on = Siblings::sent(call.context());
  const auto own =
      cache_.evict(*key, passed_on ? Cache::Reach::kThisMachine : Cache::Reach::kAllReplicas);
  if (!own.ok()) return own.status();
  const absl::StatusOr<bool> elsewhere = passed_on ? false : siblings_.evict(own->keys);
  if (!elsewhere.ok()) return elsewhere.status();
  v1::EvictCacheResponse response;
  response.set_found(own->found || *elsewhere);
  return response;
}

}  // namespace passmill::server
