// The tables that Clang prints for -ftime-report, as timing rows. -ftime-trace costs a little less,
// but its totals have one row for all the passes of code generation.
//
//   ===-------------------------------------------------------------------------===
//                         Pass execution timing report
//   ===-------------------------------------------------------------------------===
//      ---User Time---   --User+System--   ---Wall Time---  --- Name ---
//      0.1969 ( 37.8%)   0.1976 ( 36.7%)   0.2034 ( 37.0%)  InstCombinePass
#pragma once

#include <string>
#include <vector>

#include "passmill/v1/compiler.pb.h"

namespace passmill::server {

// For -cc1. They change neither the output nor, after takeTimeReport, the messages.
std::vector<std::string> timeReportArguments(const std::string& file);

// Older Clangs put some of the tables after their messages, and not in the file. This cuts them
// off. It returns them only if there was no message, since a module can have Clang print any text.
std::string takeTimeReport(std::string& standard_error);

// One row for each pass. Anything that it does not understand is left out.
std::vector<v1::PassTiming> parseTimeReport(const std::string& report);

}  // namespace passmill::server
