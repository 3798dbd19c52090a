#include "server/access/gate.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <span>
#include <utility>

#include "server/access/peer.h"
#include "server/access/secret_file.h"
#include "server/observe/log.h"
#include "support/files.h"

namespace passmill::server {
namespace {

constexpr const char* kHeader = "authorization";

// Empty without a certificate. gRPC has verified one that is there.
std::string nameInCertificate(const grpc_auth_context* connection) {
  for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    grpc_auth_property_iterator found =
        grpc_auth_context_find_properties_by_name(connection, property);
    const grpc_auth_property* name = grpc_auth_property_iterator_next(&found);
    if (name != nullptr && name->value_length > 0) return {name->value, name->value_length};
  }
  return "";
}

std::string valueIn(std::span<const grpc_metadata> headers, const char* name) {
  for (const grpc_metadata& header : headers) {
    if (grpc_slice_str_cmp(header.key, name) == 0) return grpc::StringFromCopiedSlice(header.value);
  }
  return "";
}

// A user namespace shows all the users that it does not map under one number, usually nobody's.
bool standsForManyUsers(uid_t user) {
  const bool maps_all =
      absl::StrContains(readFile("/proc/self/uid_map").value_or(""), "4294967295");
  return !maps_all &&
         readFile("/proc/sys/kernel/overflowuid").value_or("65534\n") == absl::StrCat(user, "\n");
}

}  // namespace

grpc_auth_metadata_processor Gate::doorman() {
  const auto process = [](void* gate, grpc_auth_context* connection, const grpc_metadata* first,
                          size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    const std::span headers(first, count);
    // Health checks and reflection are for anyone.
    const absl::Status status =
        valueIn(headers, ":path").starts_with("/grpc.")
            ? absl::OkStatus()
            : static_cast<Gate*>(gate)->identify(valueIn(headers, kHeader), connection).status();
    done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.code()),
         std::string(status.message()).c_str());
  };
  return {.process = process, .destroy = nullptr, .state = this};
}

absl::Status Gate::reload() {
  if (settings_.token_file.empty()) return sole_namespace_.review(TokenFile());
  const absl::StatusOr<std::string> contents =
      readWatchedFile(settings_.token_file, "--token-file");
  if (std::exchange(last_read_, contents) == contents) return absl::OkStatus();
  const auto tokens = std::make_shared<const TokenFile>(contents.value_or(""));
  absl::Status servable = sole_namespace_.review(*tokens);
  {
    const std::scoped_lock lock(mutex_);
    tokens_ = tokens;
  }
  if (!contents.ok()) return contents.status();
  if (!tokens->mistake().empty()) {
    return absl::InvalidArgumentError(settings_.token_file.native() + ", " + tokens->mistake());
  }
  if (servable.ok()) logInfo("tokens loaded");
  return servable;
}

absl::StatusOr<Tenant> Gate::inNamespace(const Tenant& tenant) {
  absl::Status status = sole_namespace_.check(tenant);
  if (status.ok()) return tenant;
  metrics_.countRefusal({}, "denied");
  logWarning("denied", {{"tenant", tenant.name}, {"cause", "another namespace"}});
  return status;
}

absl::StatusOr<Tenant> Gate::identify(const std::string& authorization,
                                      const grpc_auth_context* connection) {
  if (!settings_.authenticates()) return Tenant();
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const TokenFile> tokens = tokens_;
  lock.unlock();

  const char* problem = settings_.token_file.empty()
                            ? "this service needs a client certificate"
                            : "this service needs a token (PASSMILL_TOKEN)";
  if (!authorization.empty() && !settings_.token_file.empty()) {
    constexpr absl::string_view kScheme = "Bearer ";
    if (absl::StartsWithIgnoreCase(authorization, kScheme)) {
      if (auto tenant = tokens->byToken(authorization.substr(kScheme.size())))
        return inNamespace(*tenant);
    }
    problem = "this service does not know the token";
  } else if (!settings_.tls_ca.empty()) {
    const std::string name = nameInCertificate(connection);
    if (!name.empty()) return inNamespace(tokens->byCertificate(name));
  }
  metrics_.countRefusal({}, "unauthenticated");
  logWarning("unauthenticated", {{"cause", problem}});
  return absl::UnauthenticatedError(problem);
}

absl::StatusOr<Tenant> Gate::identify(grpc::ServerContext& context) {
  if (!settings_.authenticates()) {
    const std::optional<uid_t> user = userOf(context);
    static const bool ambiguous = standsForManyUsers(geteuid());
    // No stranger can enter the folder of a private daemon's socket.
    return Tenant{.admin =
                      user == 0U || (user == geteuid() && (!ambiguous || settings_.is_private))};
  }
  const auto header = context.client_metadata().find(kHeader);
  const std::unique_ptr<grpc_auth_context, decltype(&grpc_auth_context_release)> connection(
      grpc_call_auth_context(context.c_call()), &grpc_auth_context_release);
  return identify(header == context.client_metadata().end()
                      ? ""
                      : std::string(header->second.data(), header->second.size()),
                  connection.get());
}

absl::StatusOr<Tenant> Gate::admit(grpc::ServerContext& context, bool needs_admin) {
  absl::StatusOr<Tenant> tenant = identify(context);
  if (!tenant.ok() || !needs_admin) return tenant;
  logWarning(tenant->admin ? "admin call" : "denied",
             {{"tenant", tenant->name}, {"peer", peerOf(context)}});
  if (tenant->admin) return tenant;
  metrics_.countRefusal(tenant->space, "denied");
  return absl::PermissionDeniedError(
      std::string("only an admin may stop the daemon, or clear or evict its cache") +
      (settings_.authenticates()
           ? ""
           : ": without --token-file, that is the daemon's own user or root, on a Unix socket"));
}

}  // namespace passmill::server
