// One JSON object a line. Text from users is escaped, so it can neither break a line nor forge one.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <variant>

#include "passmill/v1/compiler.pb.h"
#include "storage/store.h"

namespace passmill::server {

// Logs to standard error if `file` is empty. Lines are written by a thread of their own, and
// dropped if the reader does not keep up. Without this call, nothing is logged.
absl::Status startLogging(const std::filesystem::path& file);
// Writes what is pending.
void stopLogging();

using LogField = std::pair<const char*, std::variant<std::string_view, int64_t, double>>;

void logInfo(std::string_view event, std::initializer_list<LogField> fields = {});
void logWarning(std::string_view event, std::initializer_list<LogField> fields);

// No code, kernel name or diagnostic goes into the log. `outputs` are those of the results.
void logRequest(std::string_view peer, std::string_view tenant, uint64_t input_bytes,
                double seconds, const absl::Status& status, const v1::CompileResponse& response,
                std::span<const storage::Bytes> outputs);

}  // namespace passmill::server
