#pragma once

#include "passmill/v1/build.grpc.pb.h"
#include "server/request/published.h"
#include "server/request/tool_handler.h"
#include "server/rpc/router.h"

namespace passmill::server {

class BuildService final : public Router<v1::Build, BuildService> {
 public:
  BuildService(const Doorway& doorway, ToolHandler& tools, Published& published,
               BuildMetrics& metrics);

 private:
  absl::StatusOr<v1::GreetResponse> greet(Call& call, const v1::GreetRequest& request);
  absl::Status runTool(Call& call);
  absl::Status publish(Call& call);
  absl::Status getPublished(Call& call);
  absl::StatusOr<v1::CountCommandResponse> countCommand(Call& call,
                                                        const v1::CountCommandRequest& request);

  ToolHandler& tools_;
  Published& published_;
  BuildMetrics& metrics_;
};

}  // namespace passmill::server
