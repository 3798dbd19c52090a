#include "server/schedule/ledger.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <thread>

#include "server/settings/memory_plan.h"

namespace passmill::server {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

class LedgerTest : public testing::Test {
 protected:
  // A request of its own.
  absl::StatusOr<Charge> take(const char* tenant, uint64_t mebibytes) {
    return Account(*ledger, tenant).take(mebibytes * kMiB);
  }

  const std::shared_ptr<Ledger> ledger =
      std::make_shared<Ledger>(800 * kMiB, std::chrono::seconds(0));
};

TEST_F(LedgerTest, AChargeLastsAsLongAsItsBuffer) {
  Charge charge = Account(*ledger, "a").take(10, 20).value();
  EXPECT_EQ(ledger->held(), 30);
  charge.settle(12);
  storage::Bytes buffer = std::move(charge).attachTo("contents");
  EXPECT_EQ(*buffer, "contents");
  EXPECT_EQ(ledger->held(), 12);
  buffer.reset();
  EXPECT_EQ(ledger->held(), 0);
}

TEST_F(LedgerTest, ARequestThatCanNeverFitIsNotToldToRetry) {
  const Account account(*ledger, "a");
  const auto first = account.take(400 * kMiB);
  EXPECT_TRUE(absl::IsOutOfRange(account.take(200 * kMiB, 200 * kMiB).status()));
  EXPECT_FALSE(ledger->isShort());
  EXPECT_TRUE(absl::IsResourceExhausted(take("a", 400).status()));
  EXPECT_TRUE(ledger->isShort());
}

TEST_F(LedgerTest, AnotherJobsScratchIsNoReasonForALimit) {
  const Account account(*ledger, "a");
  Charge first = account.take(200 * kMiB, 400 * kMiB).value();
  EXPECT_TRUE(absl::IsResourceExhausted(account.take(200 * kMiB).status()));
  first.settle(200 * kMiB);
  EXPECT_TRUE(account.take(200 * kMiB).ok());
}

TEST_F(LedgerTest, EachTenantLeavesRoomForTheNext) {
  const auto first = take("a", 700);
  EXPECT_TRUE(first.ok());
  EXPECT_FALSE(take("a", 1).ok());
  const auto second = take("b", 87);
  EXPECT_TRUE(second.ok());
  EXPECT_TRUE(take("c", 10).ok());
}

TEST_F(LedgerTest, TheLargestHolderYieldsToATenantThatWasRefused) {
  const auto kept = take("a", 400);
  auto passing = take("a", 200);
  EXPECT_FALSE(take("b", 300).ok());
  passing = Charge();
  EXPECT_FALSE(take("a", 200).ok());
  EXPECT_TRUE(take("b", 300).ok());
}

TEST_F(LedgerTest, InputsLeaveHalfForResults) {
  const auto input = Account(*ledger, "a").takeForInput(350 * kMiB);
  EXPECT_TRUE(input.ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Account(*ledger, "a").takeForInput(kMiB).status()));
  EXPECT_TRUE(take("a", 350).ok());
}

TEST(Ledger, AResultWaitsForRoom) {
  const auto ledger = std::make_shared<Ledger>(800, std::chrono::minutes(1));
  Charge held = Account(*ledger, "a").take(700).value();
  const std::jthread reader([&] {
    while (!ledger->isShort()) std::this_thread::yield();
    held = Charge();
  });
  EXPECT_TRUE(Account(*ledger, "a").take(700).ok());
}

TEST(Ledger, NoOrderOfChargesPassesTheLimit) {
  EXPECT_TRUE(rc::check([](const std::vector<std::tuple<uint8_t, uint8_t, uint8_t>>& moves) {
    const auto ledger = std::make_shared<Ledger>(1000, std::chrono::seconds(0));
    std::array<Charge, 16> held;
    for (const auto& [who, bytes, scratch] : moves) {
      const Account account(*ledger, std::to_string(who % 5));
      held.at(who % held.size()) =
          (scratch % 2 == 0 ? account.take(bytes, scratch) : account.takeForInput(bytes))
              .value_or(Charge());
      RC_ASSERT(ledger->held() <= 1000U);
    }
    held = {};
    RC_ASSERT(ledger->held() == 0U);
  }));
}

TEST(MemoryPlan, TheWorstCaseFitsInTheMachine) {
  for (uint64_t mebibytes = 832; mebibytes < 4'000'000; mebibytes += mebibytes / 3) {
    for (const unsigned cpus : {1, 2, 4, 16, 64, 384}) {
      Settings settings;
      planMemory(settings, {.cpus = cpus, .memory_bytes = mebibytes * kMiB});
      EXPECT_LE(worstCaseMemory(settings), mebibytes * kMiB) << mebibytes << " MiB, " << cpus;
      EXPECT_GE(settings.memory_budget, settings.workers * 190 * kMiB) << mebibytes << ", " << cpus;
    }
  }
}

TEST(MemoryPlan, TheSharedCachesQueueComesOutOfTheSameMemory) {
  for (uint64_t mebibytes = 832; mebibytes < 4'000'000; mebibytes += mebibytes / 3) {
    Settings settings;
    settings.shared_cache = "redis://cache";
    planMemory(settings, {.cpus = 4, .memory_bytes = mebibytes * kMiB});
    const uint64_t queue = backlogMemory(settings);
    settings.shared_cache.clear();
    EXPECT_GE(queue, 16 * kMiB);
    EXPECT_LE(worstCaseMemory(settings) + queue, mebibytes * kMiB) << mebibytes << " MiB";
  }
}

TEST(MemoryPlan, TheChartsPodHasAWorkerForEachCpuAndTakesTheLargestInput) {
  Settings settings;
  planMemory(settings, {.cpus = 4, .memory_bytes = 8192 * kMiB});
  EXPECT_EQ(settings.workers, 4);
  EXPECT_EQ(settings.memory_budget / kMiB, 5195);
  EXPECT_EQ(settings.request_memory / kMiB, 1731);
}

}  // namespace
}  // namespace passmill::server
