#include "storage/remote_store.h"

#include <gtest/gtest.h>

#include <array>
#include <latch>

#include "storage/requester.h"
#include "tests/unit/storage/entries.h"
#include "tests/unit/storage/redis_server.h"

namespace passmill::storage {
namespace {

using namespace std::chrono_literals;

class Remote : public WithRedis {
 protected:
  RemoteStore open(const Connect& connect, std::chrono::microseconds timeout) {
    return {connect,
            {.timeout = timeout},
            {.on_fault =
                 [this](const absl::Status& fault) { ++(isOutage(fault) ? outages : refusals); },
             .on_health =
                 [this](RemoteStore::Health health) {
                   recoveries += health == RemoteStore::Health::kUp ? 1 : 0;
                 }}};
  }

  // Connections to the real Redis that call `hold` after each answer.
  Connect heldBy(const std::function<void()>& hold) {
    return [this, hold](const KeepGoing& keep_going) {
      return connector()([=] {
        hold();
        return keep_going();
      });
    };
  }

  std::atomic<int> outages = 0;
  std::atomic<int> refusals = 0;
  std::atomic<int> recoveries = 0;
};

TEST_F(Remote, StopsWaitingForAFrozenServerAndThenLeavesItAlone) {
  ASSERT_TRUE(keep(*connect(), key("a"), "a"));
  // The socket's own limit is too long to be what ends the wait.
  RemoteStore store = open(connector(1h), 300ms);
  ASSERT_TRUE(eventually([&] { return find(store, key("a")) == "a"; }));
  freezeRedis();
  outages = 0;
  for (int i = 0; i < 1000; ++i) {
    ASSERT_EQ(find(store, key("a")), std::nullopt);
    ASSERT_TRUE(store.put(key("b"), share("b")).ok());
    ASSERT_LT(outages, 20);
  }
  EXPECT_GT(outages, 0);
  EXPECT_TRUE(absl::IsDeadlineExceeded(store.clear()));
  killRedis();
}

TEST_F(Remote, CountsAnOutageOnceForABatchAndEndsItWithAPing) {
  RemoteStore store = open(connector(), kPatience);
  killRedis();
  for (const Lookup& found : store.get(std::vector<Digest>(100))) EXPECT_FALSE(contentsOf(found));
  EXPECT_GT(outages, 0);
  EXPECT_LT(outages, 20);
  EXPECT_EQ(recoveries, 0);
  startRedis();
  ASSERT_TRUE(eventually([&] { return recoveries == 1; }));
  EXPECT_TRUE(keep(store, key("a"), "a"));
}

TEST_F(Remote, ARefusalIsAMissAndNoOutage) {
  RemoteStore store = open(connector(), kPatience);
  ASSERT_TRUE(keep(store, key("a"), "a"));
  tell({"LPUSH", RedisStore::nameOf(key("list")), "x"});
  EXPECT_EQ(find(store, key("list")), std::nullopt);
  EXPECT_EQ(refusals, 1);
  tell({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_TRUE(store.put(key("b"), share("b")).ok());
  EXPECT_TRUE(eventually([&] { return refusals == 2; }));
  EXPECT_EQ(find(store, key("a")), "a");
  EXPECT_EQ(outages, 0);
}

TEST_F(Remote, RenewsEveryPieceOfAnEntryThatIsRead) {
  RemoteStore store = open(connector(), kPatience);
  ASSERT_TRUE(keep(*connect(), key("a"), noise((1 << 20) + 5)));
  const std::vector<std::string> names = ask({"KEYS", "*"});
  ASSERT_EQ(names.size(), 2);
  for (const std::string& name : names) tell({"EXPIRE", name, "400"});
  EXPECT_TRUE(find(store, key("a")));
  for (const std::string& name : names) {
    const char* ttl = "return tostring(redis.call('TTL', KEYS[1]))";
    EXPECT_TRUE(eventually([&] { return std::stoi(ask({"EVAL", ttl, "1", name}).at(0)) > 500; }));
  }
}

TEST_F(Remote, GivesHitsWhileTheServerHoldsWritesUp) {
  RemoteStore store = open(connector(), kPatience);
  ASSERT_TRUE(keep(*connect(), key("a"), "a"));
  tell({"CLIENT", "PAUSE", "600000", "WRITE"});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(find(store, key("a")), "a");
  EXPECT_EQ(outages, 0);
  tell({"CLIENT", "UNPAUSE"});
}

TEST_F(Remote, WaitsPastItsTimeoutForABatchWhoseAnswersKeepComing) {
  ASSERT_TRUE(keep(*connect(), key("a"), "a"));
  RemoteStore store = open(heldBy([] { std::this_thread::sleep_for(10ms); }), 1s);
  for (const Lookup& found : store.get(std::vector(120, key("a"))))
    EXPECT_EQ(contentsOf(found), "a");
  EXPECT_EQ(outages, 0);
}

// A server that has every entry, and finishes no put until it is released.
class StuckOnPuts final : public Connection {
 public:
  StuckOnPuts(std::latch& released, std::atomic<int>& puts) : released_(released), puts_(puts) {}

  std::vector<Lookup> get(std::span<const Digest> keys) override {
    return {keys.size(), share("found")};
  }
  absl::Status put(const Digest& /*key*/, Bytes /*bytes*/) override {
    released_.wait();
    ++puts_;
    return absl::OkStatus();
  }
  absl::Status remove(std::span<const Digest> /*keys*/) override { return absl::OkStatus(); }
  absl::Status clear() override { return absl::OkStatus(); }
  std::vector<std::string> takeNamesToRenew() override { return {}; }
  absl::Status renew(std::span<const std::string> /*names*/) override { return absl::OkStatus(); }
  absl::Status tryWriting() override { return absl::OkStatus(); }
  absl::Status ping() override { return absl::OkStatus(); }

 private:
  std::latch& released_;
  std::atomic<int>& puts_;
};

TEST_F(Remote, QueuesPutsUpToABoundServesGetsMeanwhileAndWritesThemBeforeItEnds) {
  std::latch released(1);
  std::atomic<int> puts = 0;
  {
    RemoteStore store = open(
        [&](const KeepGoing&) { return std::make_unique<StuckOnPuts>(released, puts); }, kPatience);
    const Bytes large = share(std::string(30 << 20, 'x'));
    for (size_t i = 0; i < 20; ++i) EXPECT_TRUE(store.put(key(i), large).ok());
    EXPECT_EQ(find(store, key("a")), "found");
    released.count_down();
  }
  // Six fit in a tenant's three quarters of 256 MiB, and the seventh is the one entry more.
  EXPECT_EQ(puts, 7);
  EXPECT_EQ(refusals, 13);
}

TEST_F(Remote, DoesNotSendAWaitingWriteThatWasReplacedRemovedOrCleared) {
  RemoteStore store = open(connector(), kPatience);
  tell({"ACL", "SETUSER", "default", "-set"});
  ASSERT_TRUE(store.put(key("cleared"), share("old")).ok());
  ASSERT_TRUE(eventually([&] { return refusals > 0; }));
  ASSERT_TRUE(store.clear().ok());
  for (const char* name : {"removed", "replaced"})
    ASSERT_TRUE(store.put(key(name), share("old")).ok());
  ASSERT_TRUE(store.remove(std::vector(1, key("removed"))).ok());
  ASSERT_TRUE(store.put(key("replaced"), share("new")).ok());
  tell({"ACL", "SETUSER", "default", "+set"});
  EXPECT_TRUE(eventually([&] { return find(store, key("replaced")) == "new"; }));
  EXPECT_TRUE(keep(store, key("later"), "later"));
  EXPECT_EQ(ask({"KEYS", "*"}).size(), 2);
  EXPECT_EQ(find(store, key("replaced")), "new");
}

TEST(ConnectionPool, LetsTenantsTakeTurnsAndEachTenantsCallsToo) {
  std::latch released(1);
  std::atomic<int> puts = 0;
  std::string order;
  {
    ConnectionPool pool(
        [&](const KeepGoing&) { return std::make_unique<StuckOnPuts>(released, puts); }, 1);
    const auto submit = [&](const char* tenant, char name, size_t parts) {
      const Requester requester(tenant);
      pool.submit({.parts = parts,
                   .work = [&order, name](Connection&, size_t) { order += name; },
                   .keep_going = [] { return true; }});
    };
    pool.submit(
        {.work = [&](Connection&, size_t) { released.wait(); }, .keep_going = [] { return true; }});
    submit("farm", 'a', 3);
    submit("farm", 'b', 1);
    submit("jit", 'x', 2);
    released.count_down();
  }
  EXPECT_EQ(order, "axbxaa");
}

}  // namespace
}  // namespace passmill::storage
