// Building and reading the API's Result, for all three programs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "passmill/v1/compiler.pb.h"

namespace passmill {

v1::Diagnostic& addDiagnostic(v1::Result& result, v1::Severity severity, std::string_view message);

// "FILE:LINE:COLUMN: error: MESSAGE". `input` names the module.
std::string formatDiagnostic(const v1::Diagnostic& diagnostic, const std::string& input);

v1::Result failedResult(v1::Outcome outcome, std::string_view message);

v1::Result inputTooLarge(uint64_t limit_bytes);

// The same failure for each of the request's targets.
v1::CompileResponse failedResponse(const v1::CompileRequest& request, const v1::Result& failure);

// An enum value without its prefix, in lower case: "ok" for OUTCOME_OK.
std::string enumWord(std::string_view value_name);

}  // namespace passmill
