#include "server/rpc/compiler_service.h"

#include "server/rpc/compile_stream.h"
#include "support/text.h"

namespace passmill::server {

CompilerService::CompilerService(const Doorway& doorway, Gate& gate, RequestHandler& handler,
                                 Nursery& nursery, ToolRegistry& tools, PtxasCatalog& ptxas,
                                 const Siblings& siblings, Metrics& metrics)
    : Router(doorway),
      gate_(gate),
      handler_(handler),
      nursery_(nursery),
      tools_(tools),
      ptxas_(ptxas),
      siblings_(siblings),
      metrics_(metrics) {
  route("Compile", &CompilerService::compile);
  route("CompileStream", &CompilerService::compileStream);
  route("Bundle", &CompilerService::bundle);
  route("Describe", &CompilerService::describe);
  route("GetStats", &CompilerService::getStats);
}

absl::StatusOr<std::vector<storage::Bytes>> CompilerService::compile(Call& call,
                                                                     v1::CompileRequest& request) {
  const RequestHandler::Arrival arrival =
      handler_.arrive(call.tenant(), request, request.module().size());
  absl::StatusOr<Reply> reply = handler_.compile(arrival, std::move(request), call.caller());
  if (!reply.ok()) return reply.status();
  if (omitsTimings(call.context())) reply->dropTimings();
  return std::move(*reply).forTheWire();
}

absl::Status CompilerService::compileStream(Call& call) {
  return serveCompileStream(handler_, gate_, call);
}

absl::StatusOr<std::vector<storage::Bytes>> CompilerService::bundle(Call& call,
                                                                    v1::BundleRequest& request) {
  const absl::StatusOr<storage::Bytes> bundle = handler_.bundle(request, call.caller());
  if (!bundle.ok()) return bundle.status();
  return std::vector{
      storage::share(fieldHeader(v1::BundleResponse::kBundleFieldNumber, (*bundle)->size())),
      *bundle};
}

absl::StatusOr<v1::DescribeResponse> CompilerService::describe(
    Call& /*call*/, const v1::DescribeRequest& /*request*/) {
  const auto toolchain = nursery_.toolchain();
  if (!toolchain.ok()) return toolchain.status();
  v1::DescribeResponse response = (*toolchain)->description;
  for (const ToolRegistry::Entry& tool : tools_.all()) {
    v1::Component& component = *response.add_components();
    component.set_name("tool " + std::string(toolchain::nameOf(tool->kind)));
    component.set_found(true);
    component.set_version(ptxas_.releaseOf(tool));
    component.set_detail(validUtf8(tool->program.native()) + ", digest " +
                         storage::toHex(tool->digest));
  }
  return response;
}

absl::StatusOr<v1::GetStatsResponse> CompilerService::getStats(
    Call& call, const v1::GetStatsRequest& /*request*/) {
  const Tenant& tenant = call.tenant();
  // Without authentication there is one space, and it has no name.
  v1::GetStatsResponse response =
      tenant.admin || tenant.space.empty() ? metrics_.stats() : metrics_.statsOf(tenant.space);
  if (!Siblings::sent(call.context())) siblings_.addStats(response);
  return response;
}

}  // namespace passmill::server
