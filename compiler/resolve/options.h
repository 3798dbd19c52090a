#pragma once

#include <absl/status/statusor.h>

#include "passmill/v1/compiler.pb.h"

namespace passmill::resolve {

// Checks the options and gives them the one form of all that mean the same for this vendor:
// defaults filled in, back-end options sorted and with their values, and other vendors' left out.
absl::StatusOr<v1::Options> resolveOptions(v1::Options options, v1::Vendor vendor,
                                           const v1::DescribeResponse& known);

}  // namespace passmill::resolve
