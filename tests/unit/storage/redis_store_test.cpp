#include <absl/strings/escaping.h>
#include <gmock/gmock.h>

#include <array>

#include "tests/unit/storage/entries.h"
#include "tests/unit/storage/redis_server.h"

namespace passmill::storage {
namespace {

using Redis = WithRedis;
using namespace std::string_literals;
using testing::ElementsAre;

constexpr size_t kPiece = 1 << 20;

TEST(RedisAddress, ReadsAUrl) {
  const auto fields = [](const std::string& url) {
    const RedisAddress a = RedisAddress::parse(url).value();
    return std::tuple(a.user, a.password, a.host, a.port, a.database);
  };
  EXPECT_THAT(fields("redis://cache"), testing::FieldsAre("", "", "cache", 6379, ""));
  EXPECT_THAT(fields("redis://:p@ss%2Fw:%@[::1]:7000/"),
              testing::FieldsAre("", "p@ss/w:%", "::1", 7000, ""));
  EXPECT_THAT(fields("valkey://me:pw@a.b:1/3"), testing::FieldsAre("me", "pw", "a.b", 1, "3"));
  EXPECT_TRUE(RedisAddress::parse("rediss://a").value().tls);
  EXPECT_FALSE(RedisAddress::parse("redis://a").value().tls);
  for (const char* url : {"cache:6379", "redis://", "redis://a:99999", "http://:SECRET@a"}) {
    const absl::Status status = RedisAddress::parse(url).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << url;
    EXPECT_THAT(std::string(status.message()), testing::Not(testing::HasSubstr("SECRET")));
  }
}

TEST_F(Redis, WritesAndReadsVersion1) {
  const std::string entry = noise(kPiece + 5);
  const std::string first = "passmill:1:" + toHex(key("a"));
  const std::string second = first + ":" + absl::BytesToHexString(entry.substr(0, 12)) + ":1";
  ASSERT_TRUE(keep(*connect(), key("a"), entry));
  EXPECT_THAT(ask({"KEYS", "*"}), testing::UnorderedElementsAre(first, second));
  EXPECT_TRUE(ask({"GET", first}).at(0) == "\2\0\0\0"s + entry.substr(0, kPiece));
  EXPECT_THAT(ask({"GET", second}), ElementsAre(entry.substr(kPiece)));
}

TEST_F(Redis, SendsABatchWithoutWaitingForEachReply) {
  const auto reads = [&] {
    const std::string stats = ask({"INFO", "stats"}).at(0);
    const std::string label = "total_reads_processed:";
    return std::stoi(stats.substr(stats.find(label) + label.size()));
  };
  std::vector<Digest> keys(500);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = key(i);
  const int before = reads();
  EXPECT_EQ(contentsOf(connect()->get(keys).back()), std::nullopt);
  // Redis reads 16 KiB at a time.
  EXPECT_LT(reads() - before, 50);
}

TEST_F(Redis, GivesHitsToAUserWhoMayOnlyRead) {
  ASSERT_TRUE(keep(*connect(), key("a"), "a"));
  tell({"ACL", "SETUSER", "default", "-@write"});
  EXPECT_EQ(find(*connect(), key("a")), "a");
  EXPECT_TRUE(absl::IsFailedPrecondition(connect()->put(key("b"), share("b"))));
}

TEST_F(Redis, DoesNotGoOnServingWhatTooLargeAnEntryReplaces) {
  const std::unique_ptr<Store> store = connect();
  ASSERT_TRUE(keep(*store, key("a"), "old"));
  EXPECT_TRUE(store->put(key("a"), share(std::string((256 * kPiece) + 1, 'x'))).ok());
  EXPECT_EQ(find(*store, key("a")), std::nullopt);
}

TEST_F(Redis, MissesAnEntryThatHasLostAPiece) {
  const std::unique_ptr<Store> store = connect();
  ASSERT_TRUE(keep(*store, key("a"), noise((2 * kPiece) + 5)));
  tell({"DEL", ask({"KEYS", "passmill:1:*:*:1"}).at(0)});
  EXPECT_EQ(find(*store, key("a")), std::nullopt);
}

TEST_F(Redis, ReportsWhatIsNotAnEntryAndServesTheRestOfTheBatch) {
  const std::unique_ptr<Store> store = connect();
  ASSERT_TRUE(keep(*store, key("good"), "good"));
  const std::string name = RedisStore::nameOf(key("bad"));
  const auto fault = [&] {
    const std::vector<Lookup> found = store->get(std::array{key("bad"), key("good")});
    EXPECT_EQ(contentsOf(found[1]), "good");
    return found[0].status();
  };
  tell({"LPUSH", name, "a list"});
  EXPECT_TRUE(absl::IsFailedPrecondition(fault()));
  for (const std::string& value :
       {"x"s, "\0\0\0\0none"s, "\2\0\0\0short"s, "\xff\xff\xff\xff"s + noise(kPiece),
        "\1\0\0\0"s + noise(2 * kPiece)}) {
    tell({"SET", name, value});
    EXPECT_TRUE(absl::IsDataLoss(fault())) << value.size();
  }
}

TEST_F(Redis, ClearsManyEntriesAndNoOtherFleetsOrProgramsKeys) {
  tell({"EVAL", "for i = 1, 3000 do redis.call('SET', 'passmill:1:' .. i, i) end", "0"});
  tell({"SET", "another program's", "1"});
  tell({"LPUSH", "passmill:1:a list", "1"});
  ASSERT_TRUE(keep(*connect(), key("ours"), noise(2 * kPiece)));
  ASSERT_TRUE(keep(*connect(), key("theirs"), "foreign" + noise(kPiece)));
  EXPECT_TRUE(connect()->clear().ok());
  EXPECT_EQ(find(*connect(), key("theirs")), "foreign" + noise(kPiece));
  EXPECT_EQ(ask({"KEYS", "*"}).size(), 4);
}

TEST_F(Redis, ReopensAConnectionThatTheServerClosed) {
  const std::unique_ptr<Store> store = connect();
  ASSERT_TRUE(keep(*store, key("a"), "a"));
  tell({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_EQ(find(*store, key("a")), "a");
}

TEST_F(Redis, DoesNotTakeTheRepliesToAnAbandonedCallForTheNextOnes) {
  for (const char* name : {"a", "b", "c"}) ASSERT_TRUE(keep(*connect(), key(name), name));
  bool wanted = true;
  const std::unique_ptr<Connection> store = connector()([&] { return wanted; });
  ASSERT_TRUE(store->ping().ok());
  wanted = false;
  EXPECT_TRUE(absl::IsCancelled(store->get(std::array{key("a"), key("b")}).back().status()));
  wanted = true;
  EXPECT_EQ(find(*store, key("c")), "c");
}

TEST_F(Redis, KeepsAConnectionWhoseCallerLeftWhenNoReplyIsOnItsWay) {
  const auto connections = [&] {
    const std::string stats = ask({"INFO", "stats"}).at(0);
    const std::string label = "total_connections_received:";
    return std::stoi(stats.substr(stats.find(label) + label.size()));
  };
  const int before = connections();
  bool wanted = false;
  const std::unique_ptr<Connection> store = connector()([&] { return wanted; });
  // It leaves during connecting, and then before a call's only reply.
  EXPECT_TRUE(absl::IsCancelled(store->get(std::array{key("a"), key("b")}).back().status()));
  EXPECT_TRUE(absl::IsCancelled(store->ping()));
  wanted = true;
  EXPECT_TRUE(store->ping().ok());
  // The other is for counting them.
  EXPECT_EQ(connections() - before, 2);
}

TEST_F(Redis, CountsEachRoundTripOfConnectingAsAnAnswer) {
  int answers = 0;
  EXPECT_TRUE(connector()([&] { return ++answers > 0; })->ping().ok());
  // To TCP, to AUTH, to the command that checks the connection, and to the ping.
  EXPECT_EQ(answers, 4);
}

TEST_F(Redis, IsUnavailableWithAWrongPasswordAndDoesNotQuoteIt) {
  const auto wrong = std::make_shared<RedisServer>();
  wrong->address = address();
  wrong->address.password = "SECRET";
  wrong->timeout = kPatience;
  const absl::Status status = RedisClient(wrong, [] { return true; }).run({"PING"}).status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(std::string(status.message()), testing::Not(testing::HasSubstr("SECRET")));
}

}  // namespace
}  // namespace passmill::storage
