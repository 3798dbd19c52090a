#pragma once

#include "passmill/v1/build.pb.h"
#include "server/observe/build_metrics.h"
#include "server/request/admission.h"
#include "server/request/caller.h"
#include "server/request/upload.h"
#include "server/schedule/dispatcher.h"
#include "server/workers/nursery.h"
#include "server/workers/tool_registry.h"

namespace passmill::server {

// Answers the requests that are about a toolchain's programs.
class ToolHandler {
 public:
  using Start = v1::RunToolRequest::Start;

  ToolHandler(const Settings& settings, Admission& admission, Nursery& nursery, ToolRegistry& tools,
              Dispatcher& dispatcher, BuildMetrics& metrics)
      : settings_(settings),
        admission_(admission),
        nursery_(nursery),
        tools_(tools),
        dispatcher_(dispatcher),
        metrics_(metrics) {}

  absl::StatusOr<v1::GreetResponse> greet(const v1::GreetRequest& request, const Tenant& tenant);

  // Blocks until the tool has run, and counts and logs that. The output is a serialized
  // v1::ToolOutput, or empty. The result has its timing rows.
  absl::StatusOr<Product> run(const Start& start, const Upload& upload, const Caller& caller);

 private:
  // Counts a result, but not a refusal.
  absl::StatusOr<Product> answer(const Start& start, uint64_t input_bytes, const Upload& upload,
                                 const Caller& caller);
  absl::Status checkToolchain(const std::string& required);
  absl::StatusOr<ToolRegistry::Entry> registered(const v1::Tool& wanted);
  absl::StatusOr<ToolRegistry::Entry> toolFor(const Start& start, const Tenant& tenant);

  const Settings& settings_;
  Admission& admission_;
  Nursery& nursery_;
  ToolRegistry& tools_;
  Dispatcher& dispatcher_;
  BuildMetrics& metrics_;
};

}  // namespace passmill::server
