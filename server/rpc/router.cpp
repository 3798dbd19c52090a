#include "server/rpc/router.h"

#include "support/grpc_status.h"

namespace passmill::server {

grpc::Status Doorway::pass(Call::Stream& stream, bool needs_admin,
                           const std::function<absl::Status(Call&)>& serve) const {
  Call& call = Call::current();
  absl::StatusOr<Tenant> tenant = gate_.admit(call.context(), needs_admin);
  if (!tenant.ok()) return toGrpc(tenant.status());
  const absl::Status status =
      call.servedBy(*std::move(tenant), stream, [&] { return serve(call); });
  if (absl::IsResourceExhausted(status)) {
    call.context().AddTrailingMetadata(kRetryDelayTrailer,
                                       std::to_string(requests_.retryDelayMillis()));
  }
  return toGrpc(status);
}

absl::Status readRequest(Call& call, google::protobuf::Message& request) {
  const absl::StatusOr<bool> arrived = call.read(request, Call::Owed::kNo);
  if (arrived.value_or(true)) return arrived.status();
  return absl::InvalidArgumentError("the call has no message");
}

}  // namespace passmill::server
