#include "server/rpc/listener.h"

#include <absl/strings/str_cat.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <random>

#include "server/access/listening_socket.h"
#include "server/rpc/acceptor.h"
#include "support/files.h"
#include "support/repeating.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

constexpr auto kShutdownGrace = std::chrono::seconds(2);

absl::Status checkSocketIsFree(const fs::path& socket) {
  if (socket.native().size() >= sizeof(sockaddr_un::sun_path)) {
    return absl::InvalidArgumentError("the path of the socket is too long: " + socket.native());
  }
  std::error_code error;
  if (fs::exists(socket, error) && !fs::is_socket(socket, error)) {
    return absl::FailedPreconditionError(socket.native() + " exists and is not a socket");
  }
  if (isListening(socket)) {
    return absl::FailedPreconditionError("another daemon is listening on " + socket.native());
  }
  return absl::OkStatus();
}

ino_t inodeOf(const fs::path& file) {
  struct stat status{};
  return lstat(file.c_str(), &status) == 0 ? status.st_ino : 0;
}

void configure(grpc::ServerBuilder& builder, const Settings& settings) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(settings.maxMessageBytes()));
  builder.SetMaxSendMessageSize(-1);
  // See parseMessage.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // A client waits with any further ones. Some are for its health checks and queries.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             static_cast<int>(settings.maxRequests() + Watchdog::kMaxIdleCalls));
  // Its service is not offered, so nobody could read what it counts.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A call has a thread. This many stay, so that a steady load creates none.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  // Admission and the watchdog act long before this, and fairly.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(
      static_cast<int>(4 * (settings.maxRequests() + Watchdog::kMaxIdleCalls))));
  // Clients ping to find a replica that has vanished, and so does the daemon.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!unixSocketOf(settings.listen).empty()) return;
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 120'000);
  // A client looks its DNS name up again when it reconnects, and so finds new replicas. Its running
  // calls finish on the old connection.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 300'000);
}

}  // namespace

absl::Status Listener::checkSettings(const Settings& settings) {
  const bool tls = !settings.tls_cert.empty();
  if (tls == settings.tls_key.empty() || (!tls && !settings.tls_ca.empty())) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert and --tls-key");
  }
  const std::string& address = settings.listen;
  if (!unixSocketOf(address).empty()) {
    return tls ? absl::InvalidArgumentError("TLS is for HOST:PORT, not for a Unix socket")
               : absl::OkStatus();
  }
  const std::optional<HostPort> parsed = parseHostPort(address);
  if (!parsed || !parsed->port) {
    return absl::InvalidArgumentError("--listen takes unix:PATH or HOST:PORT, not '" + address +
                                      "'");
  }
  if (isLoopback(parsed->host) || (tls && settings.authenticates())) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "refusing to listen on " + address +
      ": beyond loopback that needs TLS and authentication (--tls-cert and --tls-key, and "
      "--token-file or --tls-ca)");
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::start(
    const Settings& settings, std::shared_ptr<grpc::ServerCredentials> credentials,
    std::initializer_list<grpc::Service*> services, Connections& connections, Watchdog& watchdog) {
  std::unique_ptr<Listener> listener(new Listener(connections));
  listener->address_ = settings.listen;
  listener->socket_ = unixSocketOf(settings.listen);
  const bool local = !listener->socket_.empty();
  if (local) {
    if (absl::Status free = checkSocketIsFree(listener->socket_); !free.ok()) return free;
  }

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  configure(builder, settings);
  for (grpc::Service* service : services) builder.RegisterService(service);
  if (!local) {
    listener->tcp_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        std::move(credentials));
  }
  listener->server_ = builder.BuildAndStart();
  if (!listener->server_) return absl::InternalError("gRPC did not start");
  for (const char* service : {"passmill.v1.Compiler", "passmill.v1.Build", "passmill.v1.Admin"}) {
    listener->server_->GetHealthCheckService()->SetServingStatus(service, true);
  }
  auto sockets = local ? listener->openSocket() : listener->openPort();
  if (!sockets.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", settings.listen, ": ", sockets.status().message()));
  }
  for (UniqueFd& socket : *sockets) {
    listener->acceptors_.push_back(acceptConnections(
        std::move(socket), watchdog, [self = listener.get(), &connections](int connection) {
          connections.add(connection);
          if (!self->tcp_) {
            grpc::AddInsecureChannelFromFd(self->server_.get(), connection);
            return;
          }
          grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters accepted;
          accepted.fd = connection;
          self->tcp_->HandleNewConnection(&accepted);
        }));
  }
  return listener;
}

absl::StatusOr<std::vector<UniqueFd>> Listener::openPort() {
  HostPort wanted = parseHostPort(address_).value_or(HostPort());
  // As for any gRPC server, either wildcard stands for both.
  if (wanted.host == "0.0.0.0" || wanted.host == "[::]") wanted.host.clear();
  auto sockets = listenOnPort(wanted);
  if (!sockets.ok()) return sockets;
  // The connections inherit these. One whose data is not acknowledged for so long is ended.
  const int yes = 1;
  const int milliseconds = 20'000;
  for (const UniqueFd& socket : *sockets) {
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
  }
  address_ = absl::StrCat(address_.substr(0, address_.rfind(':') + 1), portOf(sockets->front()));
  return sockets;
}

// Made under a name of its own and moved into place, it replaces a dead daemon's in one step. The
// PID would not do for that name, since containers may share the folder.
absl::StatusOr<std::vector<UniqueFd>> Listener::openSocket() {
  const fs::path bound =
      socket_.parent_path() / absl::StrCat(".", absl::Hex(std::random_device()() % (1U << 24)));
  std::vector<UniqueFd> sockets;
  if (sockets.emplace_back(listenOnPath(bound))) {
    socket_inode_ = inodeOf(bound);
    if (std::rename(bound.c_str(), socket_.c_str()) == 0) return sockets;
  }
  return absl::UnavailableError(
      errno == ENOENT || errno == EACCES ? "its folder is missing or not writable" : lastError());
}

bool Listener::reachable() const { return socket_.empty() || inodeOf(socket_) == socket_inode_; }

void Listener::setServing(bool serving) {
  server_->GetHealthCheckService()->SetServingStatus(serving);
}

void Listener::withdraw() {
  server_->GetHealthCheckService()->Shutdown();
  if (!socket_.empty() && reachable()) unlink(socket_.c_str());
}

void Listener::shutDown() {
  acceptors_.clear();
  // gRPC would wait for ever on a socket that is full.
  const std::jthread closer = repeatEvery(kShutdownGrace + std::chrono::milliseconds(100), [this] {
    for (const std::shared_ptr<Connection>& connection : connections_.open()) connection->end();
  });
  server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

}  // namespace passmill::server
