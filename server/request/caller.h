#pragma once

#include <functional>
#include <string>

#include "server/access/tenant.h"
#include "server/schedule/flight.h"

namespace passmill::server {

// The other end of a request.
struct Caller {
  std::string peer;
  Tenant tenant;
  std::function<bool()> has_left;
  // May be empty.
  std::function<void(Flight::Progress)> on_progress;
};

}  // namespace passmill::server
