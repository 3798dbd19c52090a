#include "client/endpoint.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/addresses.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/text.h"

namespace passmill {
namespace {

constexpr uint16_t kDefaultPort = 7455;
// A replica that says it is not serving gets no calls.
constexpr const char* kBalancing =
    R"({"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}})";

// As IPv6, which can spell both kinds.
std::vector<std::string> numericAddresses(std::string name) {
  if (name.starts_with('[')) return {name};
  if (isLocalhost(name)) name = "127.0.0.1";
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  std::vector<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
    addresses.push_back(std::string(each->ai_family == AF_INET ? "[::ffff:" : "[") + text.data() +
                        "]");
  }
  freeaddrinfo(found);
  return addresses;
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::of(const ClientOptions& options) {
  // gRPC aborts on a header that it cannot send.
  if (!options.token.empty() && !isMadeOf(options.token, kTokenPunctuation)) {
    return absl::InvalidArgumentError("a token has only letters, digits and ._~+/=-");
  }
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return absl::InvalidArgumentError("a client certificate and its key go together");
  }
  Endpoint endpoint(options);
  if (!unixSocketOf(options.server).empty()) return endpoint;

  absl::string_view list = options.server;
  for (const char* scheme : {"dns:///", "ipv4:", "ipv6:"}) {
    if (absl::ConsumePrefix(&list, scheme)) break;
  }
  for (const absl::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const std::optional<HostPort> parsed =
        parseHostPort(std::string(absl::StripAsciiWhitespace(item)));
    // gRPC reads the address as a URI, where an interface after % would be an escape.
    if (!parsed || parsed->host.empty() || absl::StrContains(parsed->host, '%')) {
      endpoint.hosts_.clear();
      break;
    }
    endpoint.hosts_.push_back({parsed->host, std::to_string(parsed->port.value_or(kDefaultPort))});
  }
  if (endpoint.hosts_.empty()) {
    return absl::InvalidArgumentError(
        "a server is unix:PATH, HOST:PORT or a list of HOST:PORT, not '" + options.server + "'");
  }
  const bool remote = !std::ranges::all_of(endpoint.hosts_, isLoopback, &Host::name);
  endpoint.balanced_ = remote || endpoint.hosts_.size() > 1;
  // There is no way to send code or a token off this machine in the clear.
  endpoint.tls_ = remote || !options.tls_ca.empty() || !options.tls_cert.empty();
  return endpoint;
}

std::vector<Endpoint::Replica> Endpoint::replicas() const {
  std::vector<Replica> replicas;
  for (const Host& host : hosts_) {
    const std::string name = host.name + ":" + host.port;
    const std::vector<std::string> numbers = numericAddresses(host.name);
    if (numbers.empty()) replicas.push_back({.name = name, .address = ""});
    for (const std::string& number : numbers) {
      const std::string address = number + ":" + host.port;
      if (std::ranges::count(replicas, address, &Replica::address) > 0) continue;
      absl::string_view plain = number;
      if (absl::ConsumePrefix(&plain, "[::ffff:")) plain.remove_suffix(1);
      replicas.push_back({.name = numbers.size() == 1 ? name : absl::StrCat(name, " (", plain, ")"),
                          .address = address});
    }
  }
  return replicas;
}

absl::StatusOr<std::string> Endpoint::target(bool few) const {
  if (hosts_.empty()) return grpcAddressOf(unixSocketOf(options_.server));
  if (const Host& only = hosts_.front(); hosts_.size() == 1 && isLocalhost(only.name)) {
    // It is reached in the clear, so no resolver may say where it is.
    return "ipv6:[::ffff:127.0.0.1]:" + only.port + ",[::1]:" + only.port;
  }
  // gRPC then looks the name up again as replicas come and go.
  if (hosts_.size() == 1 && !(few && balanced_)) {
    return "dns:///" + hosts_.front().name + ":" + hosts_.front().port;
  }
  std::vector<std::string> addresses;
  for (const Replica& replica : replicas()) {
    if (!replica.address.empty()) addresses.push_back(replica.address);
  }
  if (addresses.empty())
    return absl::UnavailableError("no service at " + options_.server + ": the name is unknown");
  // A client that makes one call takes the replica that is connected first.
  std::ranges::shuffle(addresses, std::random_device());
  if (few) addresses.resize(std::min<size_t>(addresses.size(), 2));
  return "ipv6:" + absl::StrJoin(addresses, ",");
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Endpoint::credentials() const {
  if (!tls_) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions pem;
  for (const auto& [path, text] : {std::pair(&options_.tls_ca, &pem.pem_root_certs),
                                   {&options_.tls_cert, &pem.pem_cert_chain},
                                   {&options_.tls_key, &pem.pem_private_key}}) {
    if (path->empty()) continue;
    const std::optional<std::string> contents = readFile(expandHome(*path));
    if (!contents) return absl::InvalidArgumentError("cannot read " + *path + ": " + lastError());
    *text = plainText(*contents);
    if (text->find("-----BEGIN ") == std::string::npos) {
      return absl::InvalidArgumentError(*path + " is not a PEM file");
    }
  }
  return grpc::SslCredentials(pem);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Endpoint::open(bool few) const {
  const absl::StatusOr<std::string> name = target(few);
  if (!name.ok()) return name.status();
  return openTarget(*name, Health::kServing);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Endpoint::open(const Replica& replica,
                                                              Health health) const {
  if (replica.address.empty()) {
    return absl::UnavailableError("no service at " + replica.name + ": the name is unknown");
  }
  return openTarget("ipv6:" + replica.address, health);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Endpoint::openTarget(const std::string& target,
                                                                    Health health) const {
  const auto security = credentials();
  if (!security.ok()) return security.status();

  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Otherwise a new channel inherits the old one's wait before reconnecting.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A build machine's http_proxy is for the internet, and must not see the code.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Each replica's certificate is checked against this name.
  arguments.SetString(
      GRPC_ARG_DEFAULT_AUTHORITY,
      hosts_.empty() ? "localhost" : hosts_.front().name + ":" + hosts_.front().port);
  if (balanced_) {
    if (health == Health::kServing) arguments.SetServiceConfigJSON(kBalancing);
    // A machine that vanishes closes no connection.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 15'000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 15'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  return grpc::CreateCustomChannel(target, *security, arguments);
}

}  // namespace passmill
