#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "passmill/v1/compiler.pb.h"

namespace passmill::resolve {

struct ResolvedTarget {
  // The one spelling of all that mean this target, such as "gfx90a:sramecc+:xnack-".
  std::string name;
  // Without the features.
  std::string chip;
  v1::Vendor vendor;
};

// An error for a misspelling suggests what was meant.
absl::StatusOr<ResolvedTarget> resolveTarget(std::string_view spelling,
                                             const v1::DescribeResponse& known);

// "; did you mean 'NAME'?" for the nearest of `names`, or nothing if none is near.
std::string suggestion(std::string_view spelling, const std::vector<std::string>& names);

// The start of a user's text, fit for a status message.
std::string excerpt(std::string_view text);

}  // namespace passmill::resolve
