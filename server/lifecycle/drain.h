#pragma once

#include "server/lifecycle/signals.h"
#include "server/request/admission.h"
#include "server/rpc/call.h"

namespace passmill::server {

// Serves on for --drain-delay, lets no more requests in, and waits for those that are in. It does
// not wait long for a client, nor at all after a second signal.
void drain(const Settings& settings, const Metrics& metrics, Admission& admission,
           const Calls& calls, Signals& signals);

}  // namespace passmill::server
