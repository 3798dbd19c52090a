#include "server/access/token_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "posix/files.h"
#include "proto/spelling.h"

namespace passmill::server {
namespace {

constexpr size_t kMinTokenBytes = 16;
constexpr std::string_view kNamespace = "namespace=";

bool isName(std::string_view word) {
  constexpr size_t kMaxBytes = 64;
  return word.size() <= kMaxBytes && isMadeOf(word, "._@-");
}

}  // namespace

absl::StatusOr<TokenFile> TokenFile::parse(std::string_view contents) {
  TokenFile file;
  int number = 0;
  const std::vector<std::string> lines = absl::StrSplit(plainText(contents), '\n');
  for (const std::string& line : lines) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty()) continue;
    if (const std::string problem = file.addLine(words); !problem.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("line ", number, ": ", problem));
    }
  }
  return file;
}

std::string TokenFile::addLine(const std::vector<std::string>& words) {
  if (words.size() < 2) return "expected TENANT TOKEN [admin] [namespace=NAME]";
  const std::string& name = words[0];
  if (!isName(name)) return "a tenant's name is up to 64 letters, digits and ._@-";
  bool admin = false;
  std::string space;
  for (size_t i = 2; i < words.size(); ++i) {
    if (words[i] == "admin") {
      admin = true;
    } else if (words[i].starts_with(kNamespace) && isName(words[i].substr(kNamespace.size()))) {
      space = words[i].substr(kNamespace.size());
    } else {
      return "only 'admin' and 'namespace=NAME' can follow the token";
    }
  }
  if (namespaces_.try_emplace(name, space).first->second != space) {
    return "an earlier line gives this tenant another namespace";
  }
  if (words[1] == "-") {
    certificate_is_admin_[name] = admin;
    return "";
  }
  if (words[1].size() < kMinTokenBytes || !isMadeOf(words[1], kTokenPunctuation)) {
    return "a token is 16 or more letters, digits and ._~+/=-";
  }
  const Key digest = hashFields({words[1]});
  if (std::ranges::count(tokens_, digest, &Token::digest) > 0)
    return "an earlier line has this token";
  tokens_.push_back({.digest = digest, .tenant = name, .admin = admin});
  return "";
}

// The prefixes keep a tenant out of a namespace that happens to have its name.
Tenant TokenFile::tenant(const std::string& name, bool admin) const {
  const auto found = namespaces_.find(name);
  const bool shares = found != namespaces_.end() && !found->second.empty();
  return {.name = name,
          .space = shares ? "namespace " + found->second : "tenant " + name,
          .admin = admin};
}

std::optional<Tenant> TokenFile::byToken(std::string_view token) const {
  const Key digest = hashFields({token});
  const Token* match = nullptr;
  for (const Token& known : tokens_) {
    if (CRYPTO_memcmp(known.digest.data(), digest.data(), digest.size()) == 0) match = &known;
  }
  if (match == nullptr) return std::nullopt;
  return tenant(match->tenant, match->admin);
}

Tenant TokenFile::byCertificate(const std::string& name) const {
  const auto found = certificate_is_admin_.find(name);
  return tenant(name, found != certificate_is_admin_.end() && found->second);
}

}  // namespace passmill::server
