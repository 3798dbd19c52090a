// tests/e2e/fleet/test_shared_cache.py has the tests with a real Redis.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "storage/redis.h"
#include "storage/seal.h"
#include "support/files.h"

namespace passmill::server {
namespace {

using namespace storage;

constexpr const char* kSecret = "the fleet's secret";

RC_GTEST_PROP(Seal, OpensOnlyWholeAndUnderItsKeyAndSecret, (const std::string& payload)) {
  const Seal seal(kSecret);
  const Digest key = hashFields({"key"});
  std::string sealed = seal.close(key, payload);
  RC_ASSERT(seal.open(key, sealed) == std::optional(payload));
  RC_ASSERT(sealed != seal.close(key, payload));
  RC_ASSERT(!seal.open(hashFields({"other"}), sealed));
  RC_ASSERT(!Seal("another fleet's secret").open(key, sealed));
  const size_t place = *rc::gen::inRange<size_t>(0, sealed.size());
  RC_ASSERT(!seal.open(key, sealed.substr(0, place)));
  sealed[place] ^= 1;
  RC_ASSERT(!seal.open(key, sealed));
}

TEST(Seal, OpensVersion1) {
  const std::string sealed = readFile(PASSMILL_TEST_INPUTS "/formats/sealed-entry-v1").value_or("");
  EXPECT_EQ(Seal(kSecret).open({}, sealed), "a payload");
  EXPECT_EQ(Seal(kSecret).nameOf({}),
            "passmill:1:e5cfe5ad091bcd9eaf83726d5c58c815364c9b75a5c8f28800fcd74853ea4d05");
}

TEST(RedisAddress, ReadsAUrl) {
  const auto fields = [](const std::string& url) {
    const RedisAddress a = RedisAddress::parse(url).value();
    return std::tuple(a.user, a.password, a.host, a.port, a.database);
  };
  EXPECT_THAT(fields("redis://cache"), testing::FieldsAre("", "", "cache", 6379, ""));
  EXPECT_THAT(fields("redis://:p@ss%2Fw:%@[::1]:7000/"),
              testing::FieldsAre("", "p@ss/w:%", "::1", 7000, ""));
  EXPECT_THAT(fields("valkey://me:pw@a.b:1/3"), testing::FieldsAre("me", "pw", "a.b", 1, "3"));
  for (const char* url : {"cache:6379", "redis://", "redis://a:99999", "rediss://:SECRET@a"}) {
    const absl::Status status = RedisAddress::parse(url).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << url;
    EXPECT_THAT(std::string(status.message()), testing::Not(testing::HasSubstr("SECRET")));
  }
}

}  // namespace
}  // namespace passmill::server
