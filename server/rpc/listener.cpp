#include "server/rpc/listener.h"

#include <absl/strings/str_cat.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <random>

#include "support/addresses.h"
#include "support/files.h"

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
  constexpr uint64_t kMiB = uint64_t{1} << 20;
  // Requests a little over the input limit should get our own, clearer refusal.
  builder.SetMaxReceiveMessageSize(static_cast<int>(settings.limits.input_bytes() + (8 * kMiB)));
  builder.SetMaxSendMessageSize(-1);
  // With this on, a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Its service is not offered, so nobody could read what it counts.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A call has a thread. This many stay, so that a steady load creates none.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  // Admission refuses long before this, with a time to wait, and fairly.
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(static_cast<int>(4 * settings.maxRequests())));
  // Clients ping to find a replica that has vanished, and so does the daemon.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!unixSocketOf(settings.listen).empty()) return;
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
    std::initializer_list<grpc::Service*> services) {
  std::unique_ptr<Listener> listener(new Listener);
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
  // ":PORT" is every address.
  const std::string address = (settings.listen.starts_with(':') ? "[::]" : "") + settings.listen;
  int port = 0;
  if (!local) builder.AddListeningPort(address, std::move(credentials), &port);
  listener->server_ = builder.BuildAndStart();
  if (!listener->server_) {
    return absl::FailedPreconditionError("cannot listen on " + settings.listen +
                                         ": the port is in use or not allowed");
  }
  for (const char* service : {"passmill.v1.Compiler", "passmill.v1.Build", "passmill.v1.Admin"}) {
    listener->server_->GetHealthCheckService()->SetServingStatus(service, true);
  }
  if (!local) {
    listener->address_ =
        settings.listen.substr(0, settings.listen.rfind(':') + 1) + std::to_string(port);
    return listener;
  }
  listener->address_ = settings.listen;
  if (!listener->openSocket()) {
    return absl::FailedPreconditionError("cannot listen on " + settings.listen + ": " +
                                         (errno == ENOENT || errno == EACCES
                                              ? "its folder is missing or not writable"
                                              : lastError()));
  }
  return listener;
}

// Made under a name of its own and moved into place, it replaces a dead daemon's in one step. The
// PID would not do for that name, since containers may share the folder.
bool Listener::openSocket() {
  const fs::path bound =
      socket_.parent_path() / absl::StrCat(".", absl::Hex(std::random_device()() % (1U << 24)));
  UniqueFd socket = UnixAcceptor::listenOn(bound);
  if (!socket) return false;
  socket_inode_ = inodeOf(bound);
  acceptor_.emplace(std::move(socket), *server_);
  return std::rename(bound.c_str(), socket_.c_str()) == 0;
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
  acceptor_.reset();
  server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

}  // namespace passmill::server
