#include "server/request/published.h"

#include "server/schedule/job_key.h"
#include "storage/requester.h"
#include "support/formatting.h"

namespace passmill::server {
namespace {

constexpr int kMaxKeys = 4096;

absl::StatusOr<storage::Digest> keyOf(const Tenant& tenant, const std::string& hex) {
  const std::optional<storage::Digest> chosen = storage::digestFromHex(hex);
  if (!chosen) return absl::InvalidArgumentError("a key is 64 hexadecimal digits");
  return publishedKey(tenant.space, *chosen);
}

}  // namespace

absl::Status Published::put(const v1::PublishRequest::Start& start, const Upload& upload,
                            const Tenant& tenant) {
  if (!tenant.mayPublish()) {
    metrics_.general().countRefusal(tenant.space, "denied");
    return absl::PermissionDeniedError("only an admin or a token with 'publish' may publish");
  }
  const absl::StatusOr<storage::Digest> key = keyOf(tenant, start.key());
  if (!key.ok()) return key.status();
  const uint64_t limit = std::min(settings_.limits.input_bytes(), settings_.limits.output_bytes());
  if (start.size() > limit) {
    return absl::OutOfRangeError("the entry is too large: the daemon's limit is " +
                                 formatBytes(limit) + " (--max-input-size and --max-output-size)");
  }
  const auto pass = admission_.enter(tenant.name, start.size(), start.ByteSizeLong());
  if (!pass.ok()) return pass.status();
  absl::StatusOr<std::string> bytes = upload(start.size());
  if (!bytes.ok()) return bytes.status();
  const storage::Requester requester(tenant.name);
  const Product product{.entry = {}, .output = storage::share(*std::move(bytes))};
  if (absl::Status stored = cache_.replace(*key, product, pass->account); !stored.ok())
    return stored;
  metrics_.countPublished("stored");
  return absl::OkStatus();
}

absl::Status Published::get(const v1::GetPublishedRequest& request, const Deliver& deliver,
                            const Tenant& tenant) {
  if (request.keys_size() > kMaxKeys)
    return absl::InvalidArgumentError("a call has up to 4096 keys");
  std::vector<storage::Digest> keys;
  for (const std::string& hex : request.keys()) {
    const absl::StatusOr<storage::Digest> key = keyOf(tenant, hex);
    if (!key.ok()) return key.status();
    keys.push_back(*key);
  }
  const auto pass = admission_.enter(tenant.name, 0, request.ByteSizeLong());
  if (!pass.ok()) return pass.status();
  const storage::Requester requester(tenant.name);
  // One at a time, since an entry can be as large as an output, and a slow reader holds it.
  for (uint32_t index = 0; index < keys.size(); ++index) {
    const std::optional<Cache::Hit> hit = cache_.findNewest(keys[index], pass->account);
    if (hit && !hit->product.ok()) return hit->product.status();
    metrics_.countPublished(hit ? "hit" : "miss");
    if (!deliver(index, hit ? hit->product->output.get() : nullptr)) {
      return absl::CancelledError("the caller left");
    }
  }
  return absl::OkStatus();
}

}  // namespace passmill::server
