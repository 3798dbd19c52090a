#pragma once

#include "client/launcher/plan.h"
#include "passmill/client.h"

namespace passmill::launcher {

// Fails unless the service is there, and has tools that can stand in for the command's. The plan
// then requires those, since another replica may have others.
absl::Status checkService(Client& client, const DriverAnswer& driver, Plan& plan);

// Makes the object, and returns what the jobs printed, in the driver's order. After a failure the
// command can still run locally.
absl::StatusOr<std::string> execute(Client& client, const Plan& plan);

}  // namespace passmill::launcher
