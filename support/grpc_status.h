// gRPC's status and Abseil's have the same codes.
#pragma once

#include <absl/status/status.h>
#include <grpcpp/support/status.h>

#include <string>

namespace passmill {

// With RESOURCE_EXHAUSTED: the milliseconds to wait. gRPC's own retries read it too.
inline constexpr const char* kRetryDelayTrailer = "grpc-retry-pushback-ms";

inline grpc::Status toGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

inline absl::Status fromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace passmill
