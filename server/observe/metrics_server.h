#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>

#include "server/observe/metrics.h"

struct mg_context;

namespace passmill::server {

// Serves the status page, /metrics, /healthz and /readyz over plain HTTP.
class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> start(const std::string& address,
                                                              Metrics& metrics,
                                                              std::function<bool()> is_ready);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  [[nodiscard]] int port() const;

 private:
  MetricsServer(Metrics& metrics, std::function<bool()> is_ready)
      : metrics_(metrics), is_ready_(std::move(is_ready)) {}

  Metrics& metrics_;
  std::function<bool()> is_ready_;
  mg_context* context_ = nullptr;
};

}  // namespace passmill::server
