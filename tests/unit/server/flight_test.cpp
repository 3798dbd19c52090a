#include "server/schedule/flight.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "server/schedule/flight_table.h"
#include "server/schedule/mailbox.h"

namespace passmill::server {
namespace {

class FlightTest : public testing::Test {
 protected:
  Claim join(std::string_view name, unsigned depth = 0) {
    return table.join(storage::hashFields({name}), depth);
  }

  Metrics metrics;
  JobQueue queue{10, uint64_t{1} << 30, metrics};
  FlightTable table{queue};
};

TEST_F(FlightTest, IsSharedByJobsOfOneKeyAndDepth) {
  const Claim first = join("a");
  const Claim second = join("a");
  EXPECT_EQ(first.source, Source::kCompiled);
  EXPECT_EQ(second.source, Source::kMerged);
  EXPECT_EQ(first.flight, second.flight);
  EXPECT_EQ(join("b").source, Source::kCompiled);
  EXPECT_EQ(join("a", 1).source, Source::kCompiled);
}

TEST_F(FlightTest, CannotBeJoinedAfterItsLastClaimHasGone) {
  join("a");
  EXPECT_EQ(join("a").source, Source::kCompiled);
}

TEST_F(FlightTest, TheEndOfAnOldOneLeavesItsSuccessorInTheTable) {
  Claim old = join("a");
  table.remove(*old.flight, 0);
  const Claim successor = join("a");
  EXPECT_EQ(successor.source, Source::kCompiled);
  old = {};
  EXPECT_EQ(join("a").flight, successor.flight);
}

TEST_F(FlightTest, WakesAWaiterOnAnotherThread) {
  const Claim claim = join("a");
  EXPECT_FALSE(claim.flight->waitUntil(std::chrono::steady_clock::now()));
  const std::jthread maker([&] { claim.flight->finish(absl::AbortedError("")); });
  ASSERT_TRUE(claim.flight->waitUntil(std::chrono::steady_clock::now() + std::chrono::minutes(1)));
  EXPECT_TRUE(absl::IsAborted(claim.flight->value().status()));
}

TEST_F(FlightTest, HearsOfAStepThatFinishesBeforeOrAfterItDependsOnIt) {
  const Claim module = join("module");
  const Claim early = join("early", 1);
  const Claim late = join("late", 1);
  std::vector<std::shared_ptr<Flight>> heard;
  const auto hear = [&](Flight&, const Claim& step) { heard.push_back(step.flight); };
  early.flight->finish(Product());
  module.flight->dependOn(late, hear);
  module.flight->dependOn(early, hear);
  late.flight->finish(Product());
  EXPECT_EQ(heard, (std::vector{early.flight, late.flight}));
}

TEST_F(FlightTest, IsNotKeptAliveByAStepThatOthersWant) {
  Claim module = join("module");
  const Claim step = join("step", 1);
  module.flight->dependOn(step, [](Flight&, const Claim&) { ADD_FAILURE(); });
  const std::weak_ptr<Flight> watched = std::exchange(module.flight, nullptr);
  EXPECT_TRUE(watched.expired());
  step.flight->finish(Product());
}

TEST(Mailbox, GivesEveryItemToOneReaderAtATime) {
  constexpr int kThreads = 4;
  constexpr int kEach = 5000;
  Mailbox<int> mailbox;
  EXPECT_FALSE(mailbox.post(1));
  std::atomic<int> readers = 0;
  // Only the mailbox guards this.
  int sum = 0;
  const auto read = [&] {
    for (auto items = mailbox.take(); !items.empty(); items = mailbox.take()) {
      EXPECT_EQ(++readers, 1);
      for (const int item : items) sum += item;
      --readers;
    }
  };
  read();
  std::vector<std::jthread> posters;
  posters.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    posters.emplace_back([&] {
      for (int k = 0; k < kEach; ++k) {
        if (mailbox.post(1)) read();
      }
    });
  }
  posters.clear();
  EXPECT_EQ(sum, 1 + (kThreads * kEach));
}

}  // namespace
}  // namespace passmill::server
