// What every store does.
#include <gmock/gmock.h>

#include <array>

#include "storage/disk_store.h"
#include "storage/memory_store.h"
#include "storage/remote_store.h"
#include "storage/sealed_store.h"
#include "support/temporary_folder.h"
#include "tests/unit/storage/entries.h"
#include "tests/unit/storage/redis_server.h"

namespace passmill::storage {
namespace {

// NOLINTNEXTLINE(misc-multiple-inheritance): googletest's way to give a fixture a parameter.
class AnyStore : public WithRedis, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    constexpr uint64_t kCapacity = 64 << 20;
    const std::string& kind = GetParam();
    if (kind.ends_with("Redis")) startRedis();
    if (IsSkipped() || HasFatalFailure()) return;
    if (kind.ends_with("Memory")) {
      store = std::make_unique<MemoryStore>(kCapacity);
    } else if (kind.ends_with("Disk")) {
      store = std::make_unique<DiskStore>(folder.path(), kCapacity, DiskStore::Trim::kInPut);
    } else if (kind.ends_with("RemoteRedis")) {
      store = std::make_unique<RemoteStore>(
          connector(), RemoteStore::Options{.timeout = kPatience},
          RemoteStore::Observer{.on_fault = [](const auto& fault) { ADD_FAILURE() << fault; }});
    } else {
      store = connect();
    }
    if (kind.starts_with("Sealed"))
      store = std::make_unique<SealedStore>(std::move(store), "secret");
  }

  void TearDown() override {
    store.reset();
    killRedis();
  }

  const TemporaryFolder folder;
  std::unique_ptr<Store> store;
};

INSTANTIATE_TEST_SUITE_P(, AnyStore,
                         testing::Values("Memory", "Disk", "Redis", "RemoteRedis", "SealedDisk",
                                         "SealedRemoteRedis"),
                         [](const auto& kind) { return kind.param; });

TEST_P(AnyStore, GivesBackBytesOfAnySize) {
  constexpr size_t kMiB = 1 << 20;
  for (const size_t size :
       std::to_array<size_t>({0, 1, 5000, kMiB, kMiB + 1, 2 * kMiB, 2'500'000})) {
    EXPECT_EQ(find(*store, key(size)), std::nullopt) << size;
    EXPECT_TRUE(keep(*store, key(size), noise(size))) << size;
  }
}

TEST_P(AnyStore, ReplacesAnEntry) {
  EXPECT_TRUE(keep(*store, key("a"), noise(1'500'000)));
  EXPECT_TRUE(keep(*store, key("a"), "short"));
}

TEST_P(AnyStore, AnswersABatchInOrder) {
  std::vector<Digest> keys;
  std::vector<std::optional<std::string>> expected;
  for (size_t i = 0; i < 1200; ++i) {
    // Some keys come twice.
    const size_t number = i % 1100;
    keys.push_back(key(number));
    expected.emplace_back();
    if (number % 73 != 0) continue;
    expected.back() = noise(number == 511 ? 1'200'000 : number, number);
    ASSERT_TRUE(keep(*store, keys.back(), expected.back().value_or("")));
  }
  const std::vector<Lookup> found = store->get(keys);
  ASSERT_EQ(found.size(), keys.size());
  for (size_t i = 0; i < keys.size(); ++i) EXPECT_TRUE(contentsOf(found[i]) == expected[i]) << i;
}

TEST_P(AnyStore, TakesAnEmptyBatch) {
  EXPECT_TRUE(store->get({}).empty());
  EXPECT_TRUE(store->remove({}).ok());
}

TEST_P(AnyStore, RemovesOnlyTheKeysThatItIsGiven) {
  for (const char* name : {"a", "b", "c"}) ASSERT_TRUE(keep(*store, key(name), name));
  EXPECT_TRUE(store->remove(std::array{key("a"), key("absent"), key("c")}).ok());
  EXPECT_EQ(find(*store, key("a")), std::nullopt);
  EXPECT_EQ(find(*store, key("b")), "b");
  EXPECT_EQ(find(*store, key("c")), std::nullopt);
}

TEST_P(AnyStore, IsEmptyAndUsableAfterAClear) {
  EXPECT_TRUE(store->clear().ok());
  for (const char* name : {"a", "b"}) ASSERT_TRUE(keep(*store, key(name), name));
  EXPECT_TRUE(store->clear().ok());
  for (const char* name : {"a", "b"}) EXPECT_EQ(find(*store, key(name)), std::nullopt);
  EXPECT_TRUE(keep(*store, key("a"), "again"));
}

TEST_P(AnyStore, NeverShowsPartOfAnEntryToAnotherThread) {
  const std::array versions = {noise(100'000, 1), noise(30'000, 2)};
  ASSERT_TRUE(keep(*store, key("a"), versions[0]));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      // A connection is for one thread.
      const std::unique_ptr<Store> own = GetParam() == "Redis" ? connect() : nullptr;
      Store& used = own ? *own : *store;
      for (size_t i = 0; i < 30; ++i) {
        EXPECT_TRUE(used.put(key("a"), share(versions[i % 2])).ok());
        const std::optional<std::string> seen = find(used, key("a"));
        EXPECT_TRUE(seen == versions[0] || seen == versions[1]);
      }
    });
  }
}

}  // namespace
}  // namespace passmill::storage
