// A request in a file, for running it again. Format version 1 is the line "passmill request 1" and
// then a passmill.v1.CompileRequest in protobuf's binary form.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "passmill/v1/compiler.pb.h"

namespace passmill {

std::string encodeRequest(const v1::CompileRequest& request);
absl::StatusOr<v1::CompileRequest> decodeRequest(std::string_view file);

// Whether the file says that it is a saved request, of any version.
bool looksLikeSavedRequest(std::string_view file);

}  // namespace passmill
