#pragma once

#include "passmill/v1/build.grpc.pb.h"
#include "server/access/gate.h"
#include "server/request/handler.h"
#include "server/request/published.h"
#include "server/request/tool_handler.h"

namespace passmill::server {

class BuildService final : public v1::Build::Service {
 public:
  BuildService(Gate& gate, const RequestHandler& requests, ToolHandler& tools, Published& published,
               BuildMetrics& metrics)
      : gate_(gate), requests_(requests), tools_(tools), published_(published), metrics_(metrics) {}

  grpc::Status Greet(grpc::ServerContext* context, const v1::GreetRequest* request,
                     v1::GreetResponse* response) override;
  grpc::Status RunTool(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::RunToolResponse, v1::RunToolRequest>* stream) override;
  grpc::Status Publish(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::PublishResponse, v1::PublishRequest>* stream) override;
  grpc::Status GetPublished(grpc::ServerContext* context, const v1::GetPublishedRequest* request,
                            grpc::ServerWriter<v1::GetPublishedResponse>* stream) override;
  grpc::Status CountCommand(grpc::ServerContext* context, const v1::CountCommandRequest* request,
                            v1::CountCommandResponse* response) override;

 private:
  Gate& gate_;
  // It knows how long a caller that met overload should wait.
  const RequestHandler& requests_;
  ToolHandler& tools_;
  Published& published_;
  BuildMetrics& metrics_;
};

}  // namespace passmill::server
