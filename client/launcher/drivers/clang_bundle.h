#pragma once

#include "client/launcher/run/step.h"

namespace passmill::launcher {

// In place of the job `bundler`, which joins `binaries` into `bundle`.
Steps bundleSteps(const Command& bundler, const std::vector<std::string>& binaries,
                  const std::string& bundle);

}  // namespace passmill::launcher
