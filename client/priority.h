#pragma once

#include <absl/status/statusor.h>

#include "passmill/v1/compiler.pb.h"

namespace passmill {

// $PASSMILL_PRIORITY. PRIORITY_UNSPECIFIED if it is not set.
absl::StatusOr<v1::Priority> priorityVariable();

}  // namespace passmill
