// The token file. Format version 2 has one line for each credential:
//
//   line       = [ TENANT credential { "admin" | "publish" | "namespace=" NAME } ] [ "#" comment ]
//   credential = TOKEN | "-"
//
// "-" stands for a client certificate with the tenant's name. A certificate has only what its own
// line gives it, and without a line it is no relation of a tenant that has tokens. Version 1 lacked
// "publish".
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/access/tenant.h"
#include "storage/digest.h"

namespace passmill::server {

class TokenFile {
 public:
  // A line with a mistake gives nothing, and takes nothing from the others.
  explicit TokenFile(std::string_view contents = "");

  // The first mistake, if there is one. It names the line, and quotes nothing of it: any word might
  // be a token.
  [[nodiscard]] const std::string& mistake() const { return mistake_; }

  // Takes the same time whatever the token has in common with a right one.
  [[nodiscard]] std::optional<Tenant> byToken(std::string_view token) const;
  // A certificate that the CA signed needs no line.
  [[nodiscard]] Tenant byCertificate(const std::string& name) const;

  // Those of its lines.
  [[nodiscard]] std::set<std::string> spaces() const;
  [[nodiscard]] bool listsCertificates() const { return !certificates_.empty(); }

 private:
  // Empty if nothing is wrong.
  std::string addLine(const std::vector<std::string>& words);

  struct Token {
    storage::Digest digest;
    Tenant tenant;
  };
  std::vector<Token> tokens_;
  // By the tenant's name.
  std::map<std::string, std::string> spaces_of_tokens_;
  std::map<std::string, Tenant> certificates_;
  std::string mistake_;
};

}  // namespace passmill::server
