// Putting the results of a split module's parts together.
#pragma once

#include <span>
#include <string>

#include "server/schedule/flight.h"

namespace passmill::server {

// All the claims must have finished with a result.

// The input of the job that links these parts.
std::string linkInput(std::span<const Claim> parts);

// Adds the jobs' timing rows, traces and diagnostics to `whole`, the result of the job that split
// the module. If any failed, `whole` fails with the errors of the first.
void addJobs(v1::Result& whole, std::span<const Claim> jobs);

// Gives `whole` the binary and the kernels of `linked`.
void takeLinked(v1::Result& whole, const v1::Result& linked, std::span<const Claim> parts);

// For EMIT_KERNELS: gives `whole` the parts' binaries end to end, and their kernels.
void takeBinaries(v1::Result& whole, std::span<const Claim> parts);

}  // namespace passmill::server
