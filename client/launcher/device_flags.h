// What the flags of the driver's device jobs ask of the service. Each function fails with
// kUnknownFlag on a flag that it cannot vouch for.
#pragma once

#include "client/launcher/command.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill::launcher {

// Sets the target and the options.
absl::Status translateCompile(const Command& job, v1::CompileRequest& request);
absl::Status translatePtxas(const Command& job, const std::string& input,
                            v1::CompileRequest& request);
// The service links with fixed flags.
absl::Status checkLld(const Command& job, const std::string& input);

}  // namespace passmill::launcher
