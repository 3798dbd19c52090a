#pragma once

#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::server {

// HTML without scripts. Anyone may read it, so it is made from the statistics alone.
std::string statusPage(const v1::GetStatsResponse& stats, bool ready);

}  // namespace passmill::server
