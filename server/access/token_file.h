// The token file. Format version 1 has one line for each credential:
//
//   line       = [ TENANT credential { "admin" | "namespace=" NAME } ] [ "#" comment ]
//   credential = TOKEN | "-"
//
// "-" stands for a client certificate with the tenant's name.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "server/key.h"
#include "server/tenant.h"

namespace passmill::server {

class TokenFile {
 public:
  // An error names the line, and quotes nothing of it: any word might be a token.
  static absl::StatusOr<TokenFile> parse(std::string_view contents);

  // Takes the same time whatever the token has in common with a right one.
  [[nodiscard]] std::optional<Tenant> byToken(std::string_view token) const;
  // A certificate that the CA signed needs no line.
  [[nodiscard]] Tenant byCertificate(const std::string& name) const;

 private:
  // Empty if nothing is wrong.
  std::string addLine(const std::vector<std::string>& words);
  [[nodiscard]] Tenant tenant(const std::string& name, bool admin) const;

  struct Token {
    Key digest;
    std::string tenant;
    bool admin;
  };
  std::vector<Token> tokens_;
  // By tenant.
  std::map<std::string, bool> certificate_is_admin_;
  std::map<std::string, std::string> namespaces_;
};

}  // namespace passmill::server
