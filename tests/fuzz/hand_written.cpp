// What operators write, and what the launcher reads of the compilers'.
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "client/launcher/cache/outputs.h"
#include "client/launcher/drivers/clang.h"
#include "client/launcher/drivers/elf_section.h"
#include "client/launcher/drivers/nvcc.h"
#include "client/launcher/drivers/nvcc_dependencies.h"
#include "client/launcher/drivers/nvcc_host.h"
#include "client/launcher/preamble/dependencies.h"
#include "client/launcher/preamble/directives.h"
#include "client/launcher/preamble/ir_order.h"
#include "client/launcher/preamble/survey.h"
#include "client/launcher/preamble/suspects.h"
#include "server/access/token_file.h"
#include "server/settings/config_file.h"
#include "storage/redis/address.h"
#include "storage/s3/address.h"
#include "storage/s3/aws_file.h"
#include "support/quantities.h"
#include "support/text.h"
#include "tests/fuzz/fuzzer.h"

using namespace passmill;
using namespace passmill::server;

namespace {

bool same(const Tenant& a, const Tenant& b) {
  return a.name == b.name && a.space == b.space && a.admin == b.admin;
}

// No mutation finds a token's digest, so the words of the file are tried as tokens and as names.
void checkTokens(const std::string& text) {
  const TokenFile file(text);
  std::vector<TokenFile> lines;
  for (const absl::string_view line : absl::StrSplit(plainText(text), '\n', absl::SkipEmpty())) {
    // The space keeps the start of a line from being taken for a byte order mark.
    lines.emplace_back(" " + std::string(line));
  }
  const std::set<std::string> words = absl::StrSplit(plainText(text), absl::ByAnyChar(" \t\n#"));
  for (const std::string& word : words) {
    // Whatever a credential gets, some line gives it all by itself.
    const std::optional<Tenant> bearer = file.byToken(word);
    const Tenant holder = file.byCertificate(word);
    require(!bearer || std::ranges::any_of(lines, [&](const TokenFile& line) {
      return line.mistake().empty() && same(line.byToken(word).value_or(Tenant()), *bearer);
    }));
    require((holder.space == "certificate " + word && !holder.admin) ||
            std::ranges::any_of(lines, [&](const TokenFile& line) {
              return line.mistake().empty() && same(line.byCertificate(word), holder);
            }));
  }
  // And nothing that follows a good line takes its token away.
  const TokenFile longer("a 0123456789abcdef\n" + text);
  require(same(longer.byToken("0123456789abcdef").value_or(Tenant()), {"a", "tenant a", false}));
}

void checkConfig(const std::string& text) {
  for (const std::string& file : {text, "key = " + text}) {
    const auto config = parseConfig(file);
    if (!config.ok()) continue;
    for (const auto& [key, value] : *config) {
      require(plainText(file).find(value.text) != std::string::npos);
      if (value.text.find('"') != std::string::npos) continue;
      require(parseConfig(key + " = \"" + value.text + "\" # why").value().at(key).text ==
              value.text);
    }
  }
}

void checkQuantities(const std::string& text) {
  require(parseSeconds(text).value_or(0) >= 0 && parseShare(text).value_or(0) >= 0);
  const std::optional<uint64_t> size = parseSize(text);
  require(!size || parseCount(std::to_string(*size)) == size);
  // No digit of a number is dropped.
  const std::optional<uint64_t> count = parseCount(text);
  if (!count || *count > UINT32_MAX) return;
  uint64_t digits = 0;
  for (const char c : text.substr(0, text.find('#'))) {
    if (c >= '0' && c <= '9') digits = (10 * digits) + static_cast<uint64_t>(c - '0');
  }
  require(count == digits && size == digits);
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string text(input);
  checkTokens(text);
  checkConfig(text);
  checkQuantities(text);
  passmill::storage::RedisAddress::parse("redis://" + text).IgnoreError();
  passmill::storage::S3Address::parse("s3://" + text).IgnoreError();
  passmill::storage::parseAwsFile(text);

  std::string printed = text;
  (void)launcher::takeClangJobs(printed);
  (void)launcher::splitShellLine(input, {"A=b"});
  (void)launcher::splitWords(input);
  (void)launcher::rewrapClangRules(input);
  (void)launcher::leadingDirectives(input);
  auto preamble = launcher::survey(input, "/work", input).value_or(passmill::cache::Preamble());
  preamble.add_two_sided("f");
  launcher::addDependencies(input, "/marks/", preamble);
  (void)launcher::plainRules(input, "./a.cu", {}, preamble, /*phony_targets=*/true);
  auto symbols = launcher::symbolsOf(input).value_or(std::vector<launcher::Symbol>());
  symbols.push_back({.name = input, .function = true});
  (void)launcher::suspectsAmong(symbols, /*of_host=*/true, preamble);
  (void)launcher::whyNamesMayDiffer(symbols, /*of_host=*/true, preamble);
  require(launcher::compareIr(input, input).value_or(launcher::Command()).empty());
  (void)launcher::replaceSection(input, "placeholder", "contents");
  launcher::DependencyList({}).add(input);
  require(launcher::hostCodeOf(input).seen.size() <= input.size());
  const launcher::Places places("/a/b", {"/a/b", "/a"});
  require(places.reveal(places.hide(input)) == input);
}
