#pragma once

#include <absl/status/status.h>

#include "passmill/v1/compiler.pb.h"

namespace passmill::resolve {

// Checks Options.ptxas_options against the list of those that are allowed, and rewrites them as
// sorted words of the form --NAME or --NAME=VALUE.
absl::Status resolvePtxasOptions(v1::Options& options);

}  // namespace passmill::resolve
