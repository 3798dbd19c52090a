// One command, from its words to its outputs.
#pragma once

#include "client/launcher/report.h"

namespace passmill::launcher {

struct Served {
  Messages messages;
  // Nothing was done: ccache is in front, and is about to run the command again, uncached.
  bool left_to_ccache = false;
};

// Fails with a reason to run the command locally. Without `cache`, no cache is read or written.
absl::StatusOr<Served> compile(const Command& command, storage::DiskStore* cache, Service& service,
                               Report& report);

}  // namespace passmill::launcher
