// Results as text.
#pragma once

#include <string>
#include <string_view>

#include "client/cli/compiled.h"

namespace passmill::cli {

// As a compiler shows them, with the line of `module` that each points at.
std::string formatDiagnostics(const Compiled& compiled, std::string_view module, bool name_target);

// One line: what was made, and how long it took.
std::string formatSummary(const Compiled& compiled);

std::string formatKernels(const v1::Result& result);

std::string formatLaunches(const v1::Result& result);

// Slowest first, with bars.
std::string formatTimings(const google::protobuf::RepeatedPtrField<v1::PassTiming>& passes,
                          double total_seconds);

std::string formatStages(const v1::Result& result);

}  // namespace passmill::cli
