#pragma once

#include <absl/status/statusor.h>

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "server/observe/metrics.h"

struct MHD_Daemon;  // NOLINT(readability-identifier-naming): libmicrohttpd's.

namespace passmill::server {

// Serves the status page, /metrics, /healthz and /readyz over plain HTTP. One thread serves all
// connections, so an idle or slow one holds up no other.
class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> start(const std::string& address,
                                                              Metrics& metrics,
                                                              std::function<bool()> is_ready);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  [[nodiscard]] int port() const { return port_; }

 private:
  struct Page {
    unsigned status;
    std::string body;
    const char* type = "text/plain; version=0.0.4; charset=utf-8";
  };

  MetricsServer(Metrics& metrics, std::function<bool()> is_ready)
      : metrics_(metrics), is_ready_(std::move(is_ready)) {}

  [[nodiscard]] Page pageFor(std::string_view method, std::string_view path) const;
  void noteConnection(int socket, bool opened);

  Metrics& metrics_;
  std::function<bool()> is_ready_;
  int port_ = 0;
  // Their sockets, the oldest first.
  std::deque<int> connections_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace passmill::server
