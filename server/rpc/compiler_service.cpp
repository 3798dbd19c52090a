#include "server/rpc/compiler_service.h"

#include "server/access/unix_acceptor.h"
#include "support/grpc_status.h"
#include "support/text.h"

namespace passmill::server {
namespace {

Caller unaryCaller(grpc::ServerContext& context, const Tenant& tenant) {
  return {.peer = peerOf(context),
          .tenant = tenant,
          .has_left = [&context] { return context.IsCancelled(); },
          .on_progress = {}};
}

}  // namespace

grpc::Status withRetryDelay(const absl::Status& status, grpc::ServerContext& context,
                            const RequestHandler& handler) {
  if (absl::IsResourceExhausted(status)) {
    context.AddTrailingMetadata(kRetryDelayTrailer, std::to_string(handler.retryDelayMillis()));
  }
  return toGrpc(status);
}

grpc::Status CompilerService::Compile(grpc::ServerContext* context,
                                      const v1::CompileRequest* request,
                                      v1::CompileResponse* response) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  const RequestHandler::Arrival arrival =
      handler_.arrive(*tenant, *request, request->module().size());
  // gRPC made the request for this call alone, and the module may be too large to copy.
  auto& owned = const_cast<v1::CompileRequest&>(*request);
  absl::StatusOr<Reply> reply =
      handler_.compile(arrival, std::move(owned), unaryCaller(*context, *tenant));
  if (reply.ok() && omitsTimings(*context)) reply->dropTimings();
  if (reply.ok()) *response = reply->forTheWire();
  return withRetryDelay(reply.status(), *context, handler_);
}

grpc::Status CompilerService::CompileStream(grpc::ServerContext* context,
                                            server::CompileStream* stream) {
  return toGrpc(serveCompileStream(handler_, gate_, *context, *stream));
}

grpc::Status CompilerService::Bundle(grpc::ServerContext* context, const v1::BundleRequest* request,
                                     v1::BundleResponse* response) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  absl::StatusOr<std::string> bundle = handler_.bundle(*request, unaryCaller(*context, *tenant));
  if (bundle.ok()) response->set_bundle(std::move(*bundle));
  return withRetryDelay(bundle.status(), *context, handler_);
}

grpc::Status CompilerService::Describe(grpc::ServerContext* context,
                                       const v1::DescribeRequest* /*request*/,
                                       v1::DescribeResponse* response) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  const auto toolchain = nursery_.toolchain();
  if (!toolchain.ok()) return toGrpc(toolchain.status());
  *response = (*toolchain)->description;
  for (const ToolRegistry::Entry& tool : tools_.all()) {
    v1::Component& component = *response->add_components();
    component.set_name("tool " + std::string(toolchain::nameOf(tool->kind)));
    component.set_found(true);
    component.set_detail(validUtf8(tool->program.native()) + ", digest " +
                         storage::toHex(tool->digest));
  }
  return grpc::Status::OK;
}

grpc::Status CompilerService::GetStats(grpc::ServerContext* context,
                                       const v1::GetStatsRequest* /*request*/,
                                       v1::GetStatsResponse* response) {
  const absl::StatusOr<Tenant> tenant = gate_.admit(*context);
  if (!tenant.ok()) return toGrpc(tenant.status());
  // Without authentication there is one space, and it has no name.
  *response =
      tenant->admin || tenant->space.empty() ? metrics_.stats() : metrics_.statsOf(tenant->space);
  if (!Siblings::sent(*context)) siblings_.addStats(*response);
  return grpc::Status::OK;
}

}  // namespace passmill::server
