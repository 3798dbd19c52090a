#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>

namespace passmill::partition {

// The metadata of AMD parts, each in MessagePack, as one that lists all their kernels.
absl::StatusOr<std::string> mergeMetadata(std::span<const std::string> parts);

}  // namespace passmill::partition
