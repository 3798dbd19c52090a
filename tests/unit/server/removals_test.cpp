#include "server/schedule/removals.h"

#include <gmock/gmock.h>

#include <future>
#include <list>

#include "server/schedule/removal_fence.h"
#include "storage/entry_format.h"
#include "storage/memory_store.h"
#include "support/files.h"
#include "support/temporary_folder.h"
#include "tests/unit/storage/entries.h"

namespace passmill::server {
namespace {

using storage::Digest;
using storage::eventually;
using storage::key;
using testing::ElementsAre;
using testing::IsEmpty;
using Keys = std::vector<Digest>;

constexpr std::chrono::milliseconds kInterval(100);

// Reads take a while, so that writers overwrite each other, as on S3.
class DistantStore final : public storage::Store {
 public:
  std::vector<storage::Lookup> get(std::span<const Digest> keys) override {
    std::vector<storage::Lookup> found = inner_.get(keys);
    ++reads;
    std::this_thread::sleep_for(kInterval / 20);
    hangs.wait(true);
    return found;
  }
  absl::Status put(const Digest& key, storage::Bytes bytes) override {
    ++writes;
    return is_full ? absl::OkStatus() : inner_.put(key, std::move(bytes));
  }
  absl::Status remove(std::span<const Digest> keys) override { return inner_.remove(keys); }
  absl::Status clear() override { return inner_.clear(); }

  std::atomic<int> reads = 0;
  std::atomic<int> writes = 0;
  std::atomic<bool> is_full = false;
  std::atomic<bool> hangs = false;

 private:
  storage::MemoryStore inner_{uint64_t{1} << 30};
};

class Replica {
 public:
  Replica(storage::Store& store, const std::filesystem::path& file)
      : removals(store, file, std::bind_front(&Replica::apply, this), kInterval) {}

  std::vector<Keys> applied() {
    const std::scoped_lock lock(mutex_);
    return applied_;
  }

 private:
  void apply(Removals::Keys keys) {
    const std::scoped_lock lock(mutex_);
    applied_.emplace_back(keys.begin(), keys.end());
  }

  std::mutex mutex_;
  std::vector<Keys> applied_;

 public:
  Removals removals;
};

class Fleet : public testing::Test {
 protected:
  Replica start(const std::string& name) { return {store, folder.path() / name}; }

  void waitForReads(int count) {
    const int before = store.reads;
    ASSERT_TRUE(eventually([&] { return store.reads >= before + count; }));
  }

  static Keys manyKeys(size_t from, size_t count) {
    Keys keys(count);
    for (size_t i = 0; i < count; ++i) keys[i] = key(from + i);
    return keys;
  }

  const TemporaryFolder folder;
  DistantStore store;
};

TEST_F(Fleet, EvictionsThatOverwriteEachOtherAllArriveOnce) {
  constexpr size_t kReplicas = 8;
  std::list<Replica> replicas;
  std::vector<std::future<absl::Status>> calls;
  for (size_t i = 0; i < kReplicas; ++i) replicas.emplace_back(store, "");
  for (Replica& replica : replicas) {
    calls.push_back(std::async(std::launch::async, [&, own = Keys{key(calls.size())}] {
      return replica.removals.announce(own);
    }));
  }
  for (auto& call : calls) EXPECT_TRUE(call.get().ok());
  for (Replica& replica : replicas) {
    EXPECT_TRUE(eventually([&] { return replica.applied().size() == kReplicas - 1; }));
  }
  const int writes = store.writes;
  waitForReads(3 * kReplicas);
  EXPECT_EQ(store.writes, writes);
}

TEST_F(Fleet, ALostOrDamagedRecordRemovesNothingAndComesBack) {
  Replica first = start("first");
  ASSERT_TRUE(first.removals.announce({}).ok());
  Replica second = start("second");
  const Digest name = storage::hashFields({"removals"});
  for (const bool lost : {true, false}) {
    waitForReads(4);
    ASSERT_TRUE((lost ? store.clear() : store.put(name, storage::share("noise"))).ok());
    ASSERT_TRUE(eventually([&] { return storage::find(store, name).value_or("").size() > 5; }));
  }
  waitForReads(4);
  EXPECT_THAT(first.applied(), IsEmpty());
  EXPECT_THAT(second.applied(), ElementsAre(IsEmpty()));
  EXPECT_THAT(start("late").applied(), ElementsAre(IsEmpty()));
}

TEST_F(Fleet, ARestartAppliesOnlyWhatWasMissed) {
  Replica asked = start("asked");
  ASSERT_TRUE(asked.removals.announce({}).ok());
  EXPECT_THAT(start("other").applied(), ElementsAre(IsEmpty()));
  ASSERT_TRUE(asked.removals.announce(Keys{key("a"), key("part")}).ok());
  EXPECT_THAT(start("other").applied(), ElementsAre(Keys{key("a"), key("part")}));
  EXPECT_THAT(start("other").applied(), IsEmpty());
  std::filesystem::resize_file(folder.path() / "other", 50);
  EXPECT_THAT(start("other").applied(), ElementsAre(IsEmpty()));
}

TEST_F(Fleet, AClockThatIsFarAheadHidesNoLaterRemoval) {
  cache::Removals future;
  (*future.mutable_keys())[uint64_t{1} << 63] = "";
  const Digest name = storage::hashFields({"removals"});
  ASSERT_TRUE(storage::keep(store, name, storage::encodeEntry(name, future.SerializeAsString())));
  EXPECT_THAT(start("down").applied(), ElementsAre(IsEmpty()));
  ASSERT_TRUE(store.clear().ok());
  ASSERT_TRUE(start("new").removals.announce(Keys{key("a")}).ok());
  EXPECT_THAT(start("down").applied(), ElementsAre(Keys{key("a")}));
}

TEST_F(Fleet, OnlyAReplicaThatMissedWhatIsForgottenClears) {
  Replica asked = start("asked");
  for (size_t round = 0; round < 3; ++round) {
    const Keys keys = manyKeys(round * 3000, 3000);
    ASSERT_TRUE(asked.removals.announce(keys).ok());
    EXPECT_TRUE(start("up").applied() == std::vector<Keys>{keys});
  }
  EXPECT_LT(storage::find(store, storage::hashFields({"removals"})).value_or("").size(), 130 << 10);
  EXPECT_THAT(start("down").applied(), ElementsAre(IsEmpty()));
  EXPECT_THAT(start("down").applied(), IsEmpty());
  ASSERT_TRUE(asked.removals.announce(manyKeys(10'000, 5000)).ok());
  EXPECT_THAT(start("up").applied(), ElementsAre(IsEmpty()));
}

TEST_F(Fleet, AStoreThatKeepsNothingIsAnErrorAndIsThenWrittenRarely) {
  Replica asked = start("asked");
  store.is_full = true;
  EXPECT_TRUE(absl::IsFailedPrecondition(asked.removals.announce({})));
  const int writes = store.writes;
  waitForReads(5);
  EXPECT_LE(store.writes, writes + 2);
  store.is_full = false;
  Replica other = start("other");
  EXPECT_TRUE(eventually([&] { return other.applied().size() == 1; }));
}

TEST_F(Fleet, LookupsGoOnWhileTheStoreHangs) {
  Replica replica = start("replica");
  store.hangs = true;
  std::this_thread::sleep_for(2 * kInterval);
  auto lookups = std::async(std::launch::async, [&] {
    for (int i = 0; i < 100'000; ++i) replica.removals.catchUp();
  });
  EXPECT_EQ(lookups.wait_for(std::chrono::seconds(30)), std::future_status::ready);
  store.hangs = false;
  store.hangs.notify_all();
}

TEST(RemovalFence, StopsOnlyEarlierWorkOnWhatWasRemoved) {
  RemovalFence fence;
  const auto isStored = [&](const char* name, const char* source, RemovalFence::Epoch begun) {
    cache::Entry entry;
    entry.add_sources(std::string(storage::bytesOf(key(source))));
    bool stored = false;
    fence.storing(key(name), entry, begun, [&] { stored = true; });
    return stored;
  };
  const RemovalFence::Epoch before = fence.now();
  fence.removing(Keys{key("evicted")}, [] {});
  const RemovalFence::Epoch between = fence.now();
  fence.removing(Keys{key("another")}, [] {});
  EXPECT_FALSE(isStored("evicted", "part", before));
  EXPECT_FALSE(isStored("module", "evicted", before));
  EXPECT_TRUE(isStored("module", "part", before));
  EXPECT_TRUE(isStored("evicted", "part", between));
  fence.removing({}, [] {});
  EXPECT_FALSE(isStored("module", "part", between));
  EXPECT_TRUE(isStored("module", "part", fence.now()));
}

}  // namespace
}  // namespace passmill::server
