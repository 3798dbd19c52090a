#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::server {

// A Clang offload bundle of AMD code objects, or a fatbin of cubins.
absl::StatusOr<std::string> makeBundle(const v1::BundleRequest& request,
                                       const v1::DescribeResponse& known);

}  // namespace passmill::server
