#pragma once

#include "passmill/v1/compiler.grpc.pb.h"
#include "server/rpc/router.h"
#include "server/rpc/siblings.h"
#include "server/workers/ptxas_catalog.h"

namespace passmill::server {

class CompilerService final : public Router<v1::Compiler, CompilerService> {
 public:
  CompilerService(const Doorway& doorway, Gate& gate, RequestHandler& handler, Nursery& nursery,
                  ToolRegistry& tools, PtxasCatalog& ptxas, const Siblings& siblings,
                  Metrics& metrics);

 private:
  absl::StatusOr<std::vector<storage::Bytes>> compile(Call& call, v1::CompileRequest& request);
  absl::Status compileStream(Call& call);
  absl::StatusOr<std::vector<storage::Bytes>> bundle(Call& call, v1::BundleRequest& request);
  absl::StatusOr<v1::DescribeResponse> describe(Call& call, const v1::DescribeRequest& request);
  absl::StatusOr<v1::GetStatsResponse> getStats(Call& call, const v1::GetStatsRequest& request);

  Gate& gate_;
  RequestHandler& handler_;
  Nursery& nursery_;
  ToolRegistry& tools_;
  PtxasCatalog& ptxas_;
  const Siblings& siblings_;
  Metrics& metrics_;
};

}  // namespace passmill::server
