#pragma once

#include "server/rpc/compile_stream.h"
#include "server/rpc/siblings.h"
#include "server/workers/tool_registry.h"

namespace passmill::server {

// With the time to wait, if the status is overload.
grpc::Status withRetryDelay(const absl::Status& status, grpc::ServerContext& context,
                            const RequestHandler& handler);

class CompilerService final : public v1::Compiler::Service {
 public:
  CompilerService(Gate& gate, RequestHandler& handler, Nursery& nursery, ToolRegistry& tools,
                  const Siblings& siblings, Metrics& metrics)
      : gate_(gate),
        handler_(handler),
        nursery_(nursery),
        tools_(tools),
        siblings_(siblings),
        metrics_(metrics) {}

  grpc::Status Compile(grpc::ServerContext* context, const v1::CompileRequest* request,
                       v1::CompileResponse* response) override;
  grpc::Status CompileStream(grpc::ServerContext* context, server::CompileStream* stream) override;
  grpc::Status Bundle(grpc::ServerContext* context, const v1::BundleRequest* request,
                      v1::BundleResponse* response) override;
  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                        v1::DescribeResponse* response) override;
  grpc::Status GetStats(grpc::ServerContext* context, const v1::GetStatsRequest* request,
                        v1::GetStatsResponse* response) override;

 private:
  Gate& gate_;
  RequestHandler& handler_;
  Nursery& nursery_;
  ToolRegistry& tools_;
  const Siblings& siblings_;
  Metrics& metrics_;
};

}  // namespace passmill::server
