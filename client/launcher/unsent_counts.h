// A hit in the user's own folder makes no call, so its counts wait for the next command that makes
// one. They are summed in one small file for each service, under launcher/unsent in the cache
// folder. A count that cannot be kept is dropped.
#pragma once

#include <string>

#include "passmill/v1/build.pb.h"

namespace passmill::launcher {

// Adds the hits and the saved seconds.
void addCounts(v1::CountCommandRequest& sum, const v1::CountCommandRequest& more);

void keepUnsentCounts(const std::string& address, const v1::CountCommandRequest& counts);
// Of commands that ask at once, one gets them.
v1::CountCommandRequest takeUnsentCounts(const std::string& address);

}  // namespace passmill::launcher
