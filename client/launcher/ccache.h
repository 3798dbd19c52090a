// ccache keys an object by what it sees of the source. With CUDA its preprocessor run shows only
// the host side. In its depend mode it goes by the dependency file, which shows the device side
// only when the launcher has completed it. An object that it stores otherwise comes back stale
// after an edit that only the device side sees.
#pragma once

#include "client/launcher/driver.h"

namespace passmill::launcher {

enum class Storable : uint8_t { kAlways, kIfServed, kNever };

// kAlways, unless the parent process is ccache.
Storable whatCcacheMayStore(const DriverAnswer& driver);

// To be followed by an exit with status 0. ccache then finds no object, stores nothing, and
// replaces itself with the same command.
void leaveCcacheNothing(const DriverAnswer& driver);

}  // namespace passmill::launcher
