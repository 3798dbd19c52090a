// Results for programs.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>

#include "client/cli/compiled.h"
#include "client/cli/compilers.h"
#include "client/launcher/local_runs.h"

namespace passmill::cli {

// What --json prints. `error` is about the command as a whole, and may be empty.
std::string resultsAsJson(std::span<const Compiled> results, const std::string& error);

// Any message, with its fields under their names in the .proto file and its numbers as numbers.
std::string messageAsJson(const google::protobuf::Message& message);

// The description's fields, "checks" and "compilers". A check is its state, its name and a detail.
std::string doctorAsJson(const v1::DescribeResponse& daemon,
                         std::span<const std::vector<std::string>> checks,
                         std::span<const CompilerCheck> compilers);

std::string addressAsJson(const std::string& address);

std::string statsAsJson(const absl::StatusOr<v1::GetStatsResponse>& stats,
                        const launcher::Tally& launched);

// In the Trace Event Format, which Perfetto opens. Each worker is a track. A job's passes are laid
// end to end within their stages, each with the time of all its runs.
std::string resultsAsTrace(std::span<const Compiled> results);

}  // namespace passmill::cli
