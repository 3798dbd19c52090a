#include "support/request_file.h"

namespace passmill {
namespace {

constexpr std::string_view kHeader = "passmill request 1\n";

}  // namespace

std::string encodeRequest(const v1::CompileRequest& request) {
  return std::string(kHeader) + request.SerializeAsString();
}

absl::StatusOr<v1::CompileRequest> decodeRequest(std::string_view file) {
  if (!file.starts_with(kHeader)) {
    return absl::InvalidArgumentError(looksLikeSavedRequest(file)
                                          ? "it was saved by a newer passmill"
                                          : "it is not a request that passmill saved");
  }
  file.remove_prefix(kHeader.size());
  v1::CompileRequest request;
  if (file.size() > INT_MAX ||
      !request.ParseFromArray(file.data(), static_cast<int>(file.size()))) {
    return absl::InvalidArgumentError("the saved request is truncated or corrupt");
  }
  return request;
}

bool looksLikeSavedRequest(std::string_view file) { return file.starts_with("passmill request "); }

}  // namespace passmill
