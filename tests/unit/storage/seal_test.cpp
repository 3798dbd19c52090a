#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "storage/entry_format.h"
#include "storage/memory_store.h"
#include "storage/redis/redis_store.h"
#include "storage/sealed_store.h"
#include "support/files.h"
#include "tests/unit/storage/entries.h"

namespace passmill::storage {
namespace {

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

TEST(Seal, KnowsItsOwnEntriesByTheirStart) {
  const std::string start = Seal(kSecret).close(key("a"), "a kernel").substr(0, 12);
  EXPECT_TRUE(Seal(kSecret).isMarked(start));
  EXPECT_FALSE(Seal(kSecret).isMarked(start.substr(0, 8)));
  EXPECT_FALSE(Seal("another fleet's secret").isMarked(start));
}

TEST(Seal, OpensVersion1) {
  const std::string sealed = readFile(PASSMILL_TEST_INPUTS "/formats/sealed-entry-v1").value_or("");
  EXPECT_EQ(decodeEntry({}, Seal(kSecret).open({}, sealed).value_or("")), "a payload");
  EXPECT_EQ(RedisStore::nameOf(Seal(kSecret).nameOf({})),
            "passmill:1:e5cfe5ad091bcd9eaf83726d5c58c815364c9b75a5c8f28800fcd74853ea4d05");
}

class Sealed : public testing::Test {
 protected:
  static Digest nameOf(const char* name) { return Seal(kSecret).nameOf(key(name)); }

  MemoryStore* inner = new MemoryStore(1 << 20);
  SealedStore store{std::unique_ptr<Store>(inner), kSecret};
};

TEST_F(Sealed, ShowsNeitherKeyNorBytesToTheStoreThatItWraps) {
  ASSERT_TRUE(keep(store, key("a"), "a kernel"));
  EXPECT_EQ(find(*inner, key("a")), std::nullopt);
  EXPECT_EQ(find(*inner, nameOf("a")).value_or("a kernel").find("kernel"), std::string::npos);
}

TEST_F(Sealed, ReportsAnEntryThatWasSwappedOrForgedAndServesTheRest) {
  ASSERT_TRUE(keep(store, key("a"), "a kernel"));
  ASSERT_TRUE(inner->put(nameOf("swapped"), inner->getOne(nameOf("a")).value()).ok());
  ASSERT_TRUE(keep(*inner, nameOf("forged"), Seal("a guess").close(key("forged"), "a virus")));
  const std::vector<Lookup> found = store.get(std::array{key("swapped"), key("a"), key("forged")});
  EXPECT_TRUE(absl::IsDataLoss(found[0].status()));
  EXPECT_EQ(contentsOf(found[1]), "a kernel");
  EXPECT_TRUE(absl::IsDataLoss(found[2].status()));
}

}  // namespace
}  // namespace passmill::storage
