#include "server/observe/metrics_server.h"

#include <civetweb.h>

#include <array>
#include <string_view>

#include "server/observe/status_page.h"

namespace passmill::server {
namespace {

int reply(mg_connection* connection, int status, std::string_view body,
          const char* type = "text/plain; version=0.0.4; charset=utf-8") {
  mg_response_header_start(connection, status);
  mg_response_header_add(connection, "Content-Type", type, -1);
  mg_response_header_add(connection, "Content-Security-Policy",
                         "default-src 'none'; style-src 'unsafe-inline'", -1);
  mg_response_header_add(connection, "X-Content-Type-Options", "nosniff", -1);
  mg_response_header_add(connection, "Content-Length", std::to_string(body.size()).c_str(), -1);
  mg_response_header_send(connection);
  mg_write(connection, body.data(), body.size());
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::start(
    const std::string& address, Metrics& metrics, std::function<bool()> is_ready) {
  std::unique_ptr<MetricsServer> server(new MetricsServer(metrics, std::move(is_ready)));
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* connection) {
    const mg_request_info& request = *mg_get_request_info(connection);
    const auto& self = *static_cast<const MetricsServer*>(request.user_data);
    const std::string_view path = request.local_uri != nullptr ? request.local_uri : "";
    const std::string_view method = request.request_method;
    if (method != "GET" && method != "HEAD") return reply(connection, 405, "read-only\n");
    if (path == "/" || path == "/status") {
      return reply(connection, 200, statusPage(self.metrics_.stats(), self.is_ready_()),
                   "text/html; charset=utf-8");
    }
    if (path == "/metrics") return reply(connection, 200, self.metrics_.expose());
    if (path == "/healthz") return reply(connection, 200, "ok\n");
    if (path != "/readyz") return reply(connection, 404, "not found\n");
    return self.is_ready_() ? reply(connection, 200, "ready\n")
                            : reply(connection, 503, "not ready\n");
  };
  // ":PORT" is every address.
  const std::string ports = address.starts_with(':') ? address.substr(1) : address;
  auto options = std::to_array<const char*>({"listening_ports", ports.c_str(), "num_threads", "4",
                                             "request_timeout_ms", "5000", nullptr});
  mg_init_library(0);
  server->context_ = mg_start(&callbacks, server.get(), options.data());
  if (server->context_ == nullptr) {
    return absl::FailedPreconditionError("cannot listen on " + address +
                                         " for metrics: it is in use, or not HOST:PORT");
  }
  return server;
}

MetricsServer::~MetricsServer() {
  if (context_ != nullptr) mg_stop(context_);
  mg_exit_library();
}

int MetricsServer::port() const {
  mg_server_port listening{};
  mg_get_server_ports(context_, 1, &listening);
  return listening.port;
}

}  // namespace passmill::server
