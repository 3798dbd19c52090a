#pragma once

#include "server/lifecycle/signals.h"
#include "server/request/admission.h"

namespace passmill::server {

// Serves on for --drain-delay, lets no more requests in, and waits for those that are in. It does
// not wait long for a client, nor at all after a second signal.
void drain(const Settings& settings, const Metrics& metrics, Admission& admission,
           Signals& signals);

}  // namespace passmill::server
