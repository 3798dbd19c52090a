// passmill cc: a HIP or CUDA compile whose device code goes through the service.
#pragma once

#include <string>
#include <vector>

#include "passmill/client.h"

namespace passmill::launcher {

struct Settings {
  bool no_fallback = false;
  bool verbose = false;
  v1::Priority priority = v1::PRIORITY_BATCH;
};

// Returns an exit status, or becomes the compiler.
int launch(Client& client, const Settings& settings, const std::vector<std::string>& command);

}  // namespace passmill::launcher
