#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>

namespace passmill::server {

// Gets the next `size` bytes of a request. A client sends none before the first call, so a request
// that is refused until then has cost no upload.
using Upload = std::function<absl::StatusOr<std::string>(uint64_t size)>;

}  // namespace passmill::server
