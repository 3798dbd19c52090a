#include "storage/remote_store.h"

#include <gtest/gtest.h>

#include <latch>

#include "tests/unit/storage/entries.h"
#include "tests/unit/storage/redis_server.h"

namespace passmill::storage {
namespace {

using namespace std::chrono_literals;

class Remote : public WithRedis {
 protected:
  RemoteStore open(const Connect& connect, std::chrono::microseconds timeout) {
    return {connect,
            timeout,
            {.on_fault =
                 [this](const absl::Status& fault) { ++(isOutage(fault) ? outages : refusals); },
             .on_ping = [this](bool ends_outage) { recoveries += ends_outage ? 1 : 0; }}};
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
  absl::Status touch(std::span<const Entry> /*entries*/) override { return absl::OkStatus(); }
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
  // The ninth takes the queue past 256 MiB.
  EXPECT_EQ(puts, 9);
}

}  // namespace
}  // namespace passmill::storage
