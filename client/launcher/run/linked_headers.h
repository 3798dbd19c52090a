// GCC resolves the symbolic links in a system header's path before it opens the file, so its opens
// do not show that a link has led there. Tracing that would take ten system calls for each header.
// It is cheaper to look afterwards, wherever an #include of the files that it read could lead.
#pragma once

#include "client/launcher/run/trace.h"

namespace passmill::launcher {

// Adds the links that the compiler may have followed, if it is one that resolves them.
void addLinkedHeaders(Trace& trace);

}  // namespace passmill::launcher
