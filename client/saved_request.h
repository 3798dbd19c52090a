// A request in a file, for running it again. Format version 1 is the line "passmill request 1" and
// then a passmill.v1.CompileRequest in protobuf's binary form.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "passmill/v1/compiler.pb.h"

namespace passmill {

std::string encodeRequest(const v1::CompileRequest& request);
absl::StatusOr<v1::CompileRequest> decodeRequest(std::string_view file);

// Writes the request into the "requests" folder of the user's cache folder, which keeps the latest
// 20. Returns the file's path.
absl::StatusOr<std::filesystem::path> saveRequest(const v1::CompileRequest& request);

}  // namespace passmill
