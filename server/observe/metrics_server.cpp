#include "server/observe/metrics_server.h"

#include <fcntl.h>
#include <microhttpd.h>

#include "server/access/listening_socket.h"
#include "server/observe/status_page.h"
#include "support/files.h"

namespace passmill::server {
namespace {

// Beyond this many, each new connection ends the oldest. So a probe always gets in, and the port
// cannot use up the daemon's descriptors.
constexpr unsigned kMaxConnections = 64;
constexpr unsigned kIdleSeconds = 5;

absl::StatusOr<UniqueFd> metricsSocket(const std::string& address) {
  // A bare number is a port.
  const std::optional<HostPort> parsed =
      parseHostPort(address.find(':') == std::string::npos ? ':' + address : address);
  if (!parsed || !parsed->port) return absl::InvalidArgumentError("it is not HOST:PORT");
  absl::StatusOr<std::vector<UniqueFd>> sockets = listenOnPort(*parsed);
  if (!sockets.ok()) return sockets.status();
  fcntl(sockets->front().get(), F_SETFL, O_NONBLOCK);
  return std::move(sockets->front());
}

}  // namespace

MetricsServer::Page MetricsServer::pageFor(std::string_view method, std::string_view path) const {
  if (method != "GET" && method != "HEAD") return {405, "read-only\n"};
  if (path == "/" || path == "/status")
    return {200, statusPage(metrics_.stats(), metrics_.registry().Collect(), is_ready_()),
            "text/html; charset=utf-8"};
  if (path == "/metrics") return {200, metrics_.expose()};
  if (path == "/healthz") return {200, "ok\n"};
  if (path != "/readyz") return {404, "not found\n"};
  return is_ready_() ? Page{200, "ready\n"} : Page{503, "not ready\n"};
}

void MetricsServer::noteConnection(int socket, bool opened) {
  if (!opened) {
    std::erase(connections_, socket);
    return;
  }
  connections_.push_back(socket);
  if (connections_.size() <= kMaxConnections) return;
  // The library sees the end, and closes it.
  shutdown(connections_.front(), SHUT_RDWR);
  connections_.pop_front();
}

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::start(
    const std::string& address, Metrics& metrics, std::function<bool()> is_ready) {
  const auto failure = [&](absl::string_view why) {
    return absl::FailedPreconditionError("cannot listen on " + address +
                                         " for metrics: " + std::string(why));
  };
  absl::StatusOr<UniqueFd> socket = metricsSocket(address);
  if (!socket.ok()) return failure(socket.status().message());

  const MHD_AccessHandlerCallback answer = [](void* self, MHD_Connection* connection,
                                              const char* path, const char* method, const char*,
                                              const char*, size_t*, void**) {
    Page page = static_cast<const MetricsServer*>(self)->pageFor(method, path);
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        MHD_create_response_from_buffer(page.body.size(), page.body.data(), MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (!response) return MHD_NO;
    MHD_add_response_header(response.get(), "Content-Type", page.type);
    MHD_add_response_header(response.get(), "Content-Security-Policy",
                            "default-src 'none'; style-src 'unsafe-inline'");
    MHD_add_response_header(response.get(), "X-Content-Type-Options", "nosniff");
    return MHD_queue_response(connection, page.status, response.get());
  };
  const MHD_NotifyConnectionCallback note = [](void* self, MHD_Connection* connection, void**,
                                               MHD_ConnectionNotificationCode event) {
    static_cast<MetricsServer*>(self)->noteConnection(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        event == MHD_CONNECTION_NOTIFY_STARTED);
  };
  std::unique_ptr<MetricsServer> server(new MetricsServer(metrics, std::move(is_ready)));
  server->port_ = portOf(*socket);
  // The library closes it.
  const int its_socket = fcntl(socket->get(), F_DUPFD_CLOEXEC, 0);
  if (its_socket < 0) return failure(lastError());
  server->daemon_ = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr,
                                     nullptr, answer, server.get(), MHD_OPTION_LISTEN_SOCKET,
                                     its_socket, MHD_OPTION_NOTIFY_CONNECTION, note, server.get(),
                                     MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_END);
  if (server->daemon_ == nullptr) return failure(lastError());
  return server;
}

MetricsServer::~MetricsServer() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

}  // namespace passmill::server
