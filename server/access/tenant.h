#pragma once

#include <string>

namespace passmill::server {

// Who is calling. Without authentication, everyone has the same empty name and space.
struct Tenant {
  // The workers are shared out between names.
  std::string name = {};
  // Tenants of one space share keys, statistics and worker processes.
  std::string space = {};
  bool admin = false;
  bool publisher = false;

  // What is published goes into other people's builds unchecked.
  [[nodiscard]] bool mayPublish() const { return publisher || admin; }
};

}  // namespace passmill::server
