#pragma once

#include <optional>
#include <vector>

#include "server/settings/flags.h"

namespace passmill::server {

// Sets each flag from the command line, or else its variable, or else the file of --config. Returns
// an exit status after --help, --version or a mistake, which it reports with the place of the
// value.
std::optional<int> readFlags(const std::vector<Flag>& flags, bool& is_private, int argc,
                             const char* const* argv);

}  // namespace passmill::server
