// What operators write, and what the launcher reads of Clang's.
#include <array>

#include "client/launcher/dependencies.h"
#include "client/launcher/driver.h"
#include "client/launcher/stable_ir.h"
#include "server/access/token_file.h"
#include "server/cache/redis.h"
#include "server/cache/seal.h"
#include "tests/fuzz/fuzzer.h"

using namespace passmill;

void fuzz(std::string_view input) {
  const std::string text(input);
  require(!server::TokenFile(input).byToken(""));
  server::RedisAddress::parse("redis://" + text).IgnoreError();
  require(!server::Seal("a secret that sealed no seed").open({}, input));

  (void)launcher::parseDriverOutput(input);
  require(launcher::stableIr(input).size() <= input.size());
  require(launcher::mergeDependencies(text, std::array{text}, /*phony=*/true) == text);
}
