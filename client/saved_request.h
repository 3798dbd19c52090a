#pragma once

#include <absl/status/statusor.h>

#include <filesystem>

#include "passmill/v1/compiler.pb.h"

namespace passmill {

// Writes the request into the "requests" folder of the user's cache folder, which keeps the latest
// 20. Returns the file's path.
absl::StatusOr<std::filesystem::path> saveRequest(const v1::CompileRequest& request);

}  // namespace passmill
