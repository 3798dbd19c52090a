#include "server/observe/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "support/results.h"

namespace passmill::server {
namespace {

using Json = nlohmann::ordered_json;

// Set before there are other threads, and reset after.
std::shared_ptr<spdlog::logger> logger;

void write(spdlog::level::level_enum level, const Json& fields) {
  // The pattern opens the object.
  const std::string text = fields.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (logger) logger->log(level, std::string_view(text).substr(1));
}

Json toJson(std::string_view event, std::initializer_list<LogField> fields) {
  Json json = {{"event", event}};
  for (const auto& [name, value] : fields) {
    std::visit([&, key = name](auto plain) { json[key] = plain; }, value);
  }
  return json;
}

}  // namespace

absl::Status startLogging(const std::filesystem::path& file) {
  constexpr size_t kPendingLines = 2048;
  constexpr size_t kFileBytes = size_t{8} << 20;
  try {
    spdlog::init_thread_pool(kPendingLines, 1);
    logger = file.empty() ? spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("passmilld")
                          : spdlog::create_async_nb<spdlog::sinks::rotating_file_sink_mt>(
                                "passmilld", file, kFileBytes, 1);
  } catch (const spdlog::spdlog_ex& error) {
    return absl::FailedPreconditionError(error.what());
  }
  logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)",
                      spdlog::pattern_time_type::utc);
  logger->flush_on(spdlog::level::info);
  return absl::OkStatus();
}

void stopLogging() {
  logger.reset();
  spdlog::shutdown();
}

void logInfo(std::string_view event, std::initializer_list<LogField> fields) {
  write(spdlog::level::info, toJson(event, fields));
}

void logWarning(std::string_view event, std::initializer_list<LogField> fields) {
  write(spdlog::level::warn, toJson(event, fields));
}

void logRequest(std::string_view peer, std::string_view tenant, uint64_t input_bytes,
                double seconds, const absl::Status& status, const v1::CompileResponse& response,
                std::span<const storage::Bytes> outputs) {
  Json results = Json::array();
  for (const v1::Result& result : response.results()) {
    results.push_back({{"target", result.target()},
                       {"outcome", enumWord(v1::Outcome_Name(result.outcome()))},
                       {"cached", result.cached()},
                       {"key", result.key()},
                       {"output_bytes", outputs[results.size()]->size()}});
  }
  write(spdlog::level::info, {{"event", "request"},
                              {"peer", peer},
                              {"tenant", tenant},
                              {"status", absl::StatusCodeToString(status.code())},
                              {"seconds", seconds},
                              {"input_bytes", input_bytes},
                              {"results", std::move(results)}});
}

}  // namespace passmill::server
