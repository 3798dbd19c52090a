#include "server/access/token_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "support/text.h"

namespace passmill::server {
namespace {

constexpr size_t kMinTokenBytes = 16;
constexpr std::string_view kNamespace = "namespace=";

bool isName(std::string_view word) {
  constexpr size_t kMaxBytes = 64;
  return word.size() <= kMaxBytes && isMadeOf(word, "._@-");
}

}  // namespace

TokenFile::TokenFile(std::string_view contents) {
  int number = 0;
  const std::vector<std::string> lines = absl::StrSplit(plainText(contents), '\n');
  for (const std::string& line : lines) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty()) continue;
    const std::string problem = addLine(words);
    if (!problem.empty() && mistake_.empty())
      mistake_ = absl::StrCat("line ", number, ": ", problem);
  }
}

std::string TokenFile::addLine(const std::vector<std::string>& words) {
  if (words.size() < 2) return "expected TENANT TOKEN [admin] [publish] [namespace=NAME]";
  const std::string& name = words[0];
  if (!isName(name)) return "a tenant's name is up to 64 letters, digits and ._@-";
  // The prefixes keep a tenant out of a namespace that happens to have its name.
  Tenant tenant{.name = name, .space = "tenant " + name};
  for (size_t i = 2; i < words.size(); ++i) {
    if (words[i] == "admin") {
      tenant.admin = true;
    } else if (words[i] == "publish") {
      tenant.publisher = true;
    } else if (words[i].starts_with(kNamespace) && isName(words[i].substr(kNamespace.size()))) {
      tenant.space = "namespace " + words[i].substr(kNamespace.size());
    } else {
      return "only 'admin', 'publish' and 'namespace=NAME' can follow the token";
    }
  }
  if (words[1] == "-") {
    Tenant& listed = certificates_.try_emplace(name, tenant).first->second;
    if (listed.space != tenant.space)
      return "an earlier line gives this certificate another namespace";
    listed = std::move(tenant);
    return "";
  }
  if (words[1].size() < kMinTokenBytes || !isMadeOf(words[1], kTokenPunctuation)) {
    return "a token is 16 or more letters, digits and ._~+/=-";
  }
  const storage::Digest digest = storage::hashFields({words[1]});
  if (std::ranges::count(tokens_, digest, &Token::digest) > 0)
    return "an earlier line has this token";
  if (spaces_of_tokens_.try_emplace(name, tenant.space).first->second != tenant.space) {
    return "an earlier line gives this tenant another namespace";
  }
  tokens_.push_back({.digest = digest, .tenant = std::move(tenant)});
  return "";
}

std::optional<Tenant> TokenFile::byToken(std::string_view token) const {
  const storage::Digest digest = storage::hashFields({token});
  const Token* match = nullptr;
  for (const Token& known : tokens_) {
    if (CRYPTO_memcmp(known.digest.data(), digest.data(), digest.size()) == 0) match = &known;
  }
  if (match == nullptr) return std::nullopt;
  return match->tenant;
}

std::set<std::string> TokenFile::spaces() const {
  std::set<std::string> spaces;
  for (const Token& token : tokens_) spaces.insert(token.tenant.space);
  for (const auto& [name, tenant] : certificates_) spaces.insert(tenant.space);
  return spaces;
}

Tenant TokenFile::byCertificate(const std::string& name) const {
  if (const auto found = certificates_.find(name); found != certificates_.end())
    return found->second;
  // Under the same name it would also use up that tenant's turns and its share of the queue.
  const std::string own = "certificate " + name;
  return {.name = spaces_of_tokens_.contains(name) ? own : name, .space = own};
}

}  // namespace passmill::server
