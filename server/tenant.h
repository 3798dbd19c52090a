#pragma once

#include <string>

namespace passmill::server {

// Who is calling. Without authentication, everyone is the default: an admin with no name.
struct Tenant {
  // The workers are shared out between names.
  std::string name = {};
  // Tenants of one space share keys, statistics and worker processes.
  std::string space = {};
  bool admin = true;
};

}  // namespace passmill::server
