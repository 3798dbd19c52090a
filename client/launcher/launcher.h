// passmill cc: a HIP or CUDA compile, by the user's own compiler, through the caches and the
// service.
#pragma once

#include <string>
#include <vector>

#include "passmill/client.h"

namespace passmill::launcher {

struct Settings {
  ClientOptions service;
  v1::Priority priority = v1::PRIORITY_BATCH;
  bool no_fallback = false;
  bool no_cache = false;
  bool verbose = false;
  // Empty for none.
  std::string report_file;
};

// Returns an exit status, or becomes the compiler.
int launch(const Settings& settings, const std::vector<std::string>& command);

// Empties the launcher's own cache.
absl::Status clearCache();

}  // namespace passmill::launcher
