#include "server/access/sole_namespace.h"

namespace passmill::server {
namespace {

const std::string kOneNamespace = "--sandbox container serves one cache namespace only, and ";

}  // namespace

absl::Status SoleNamespace::review(const TokenFile& tokens) {
  if (settings_.sandbox != worker::SandboxKind::kContainer) return absl::OkStatus();
  const std::set<std::string> spaces = tokens.spaces();
  const std::scoped_lock lock(mutex_);
  if (!space_ && spaces.size() == 1) space_ = *spaces.begin();
  if (spaces.size() > 1) {
    return absl::InvalidArgumentError(kOneNamespace + settings_.token_file.native() +
                                      " has several: end each line with the same namespace=NAME");
  }
  if (!spaces.empty() && *spaces.begin() != space_) {
    return absl::InvalidArgumentError(kOneNamespace + settings_.token_file.native() +
                                      " now names another: restart the daemon");
  }
  if (!settings_.tls_ca.empty() && !tokens.listsCertificates()) {
    return absl::InvalidArgumentError(
        kOneNamespace +
        "--tls-ca gives each certificate its own: list them in a --token-file, as "
        "'TENANT - namespace=NAME'");
  }
  return absl::OkStatus();
}

absl::Status SoleNamespace::check(const Tenant& tenant) {
  if (settings_.sandbox != worker::SandboxKind::kContainer) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  if (tenant.space == space_) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "this service has one cache namespace (--sandbox container), and yours is another");
}

}  // namespace passmill::server
