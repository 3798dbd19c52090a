// Building and reading the API's Result, for all three programs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "passmill/v1/compiler.pb.h"

namespace passmill {

// Replaces what is not UTF-8 with U+FFFD. A protobuf string that holds raw bytes does not parse.
std::string validUtf8(std::string_view text);

// Such as "512 B" or "1.5 MiB".
std::string formatBytes(uint64_t bytes);

// Such as "12.30 ms".
std::string formatSeconds(double seconds);

// The share of results that took no compile of their own, such as "97.5%".
std::string formatHitRate(const v1::GetStatsResponse& stats);

v1::Diagnostic& addDiagnostic(v1::Result& result, v1::Severity severity, std::string_view message);

v1::Result failedResult(v1::Outcome outcome, std::string_view message);

v1::Result inputTooLarge(uint64_t limit_bytes);

// The same failure for each of the request's targets.
v1::CompileResponse failedResponse(const v1::CompileRequest& request, const v1::Result& failure);

// An enum value without its prefix, in lower case: "ok" for OUTCOME_OK.
std::string enumWord(std::string_view value_name);

}  // namespace passmill
