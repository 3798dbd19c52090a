#include "server/schedule/job_queue.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

namespace passmill::server {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

class JobQueueTest : public testing::Test {
 protected:
  absl::StatusOr<std::shared_ptr<JobQueue::Entry>> push(
      const std::string& name, uint64_t lane, worker::Job::Kind kind = worker::Job::KIND_COMPILE) {
    Task task;
    task.job.set_kind(kind);
    task.depth = kind == worker::Job::KIND_PART ? 1 : 0;
    task.input = std::make_shared<const std::string>();
    task.name = name;
    task.lane = lane;
    return queue.push(std::move(task), {});
  }

  void pushMany(const std::string& tenant, int count, bool interactive) {
    for (int i = 0; i < count; ++i) {
      Task task;
      task.depth = 1;
      task.input = std::make_shared<const std::string>();
      task.name = task.tenant.name = tenant;
      if (interactive) task.name = absl::AsciiStrToUpper(tenant);
      task.interactive = interactive;
      task.lane = ++lanes;
      last = queue.push(std::move(task), {}).value();
    }
  }

  // Null if no job can run.
  std::shared_ptr<JobQueue::Entry> tryPop() {
    std::stop_source stop;
    stop.request_stop();
    return queue.pop(stop.get_token());
  }

  std::vector<std::string> runAll() {
    std::vector<std::string> order;
    while (const auto entry = tryPop()) {
      order.push_back(entry->task.name);
      queue.release(entry, false);
    }
    return order;
  }

  uint64_t lanes = 0;
  std::shared_ptr<JobQueue::Entry> last;
  Metrics metrics;
  JobQueue queue{2, kGiB, metrics};
};

TEST_F(JobQueueTest, ARequestWaitsForOnePartOfALargeModule) {
  for (const char* name : {"part 1", "part 2", "part 3"}) {
    ASSERT_TRUE(push(name, 1, worker::Job::KIND_PART).ok());
  }
  ASSERT_TRUE(push("small", 2).ok());
  EXPECT_THAT(runAll(), testing::ElementsAre("part 1", "small", "part 2", "part 3"));
}

TEST_F(JobQueueTest, RefusesRequestsPastItsLengthButNotParts) {
  const auto first = push("a", 1);
  ASSERT_TRUE(push("b", 2).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(push("c", 3).status()));
  EXPECT_TRUE(push("part", 4, worker::Job::KIND_PART).ok());
  queue.cancel(first.value());
  EXPECT_TRUE(push("d", 5).ok());
  EXPECT_THAT(runAll(), testing::ElementsAre("b", "part", "d"));
  EXPECT_EQ(metrics.queue_depth.Value(), 0);
}

// In these, a capital letter is an interactive job.

TEST_F(JobQueueTest, ANewcomerWaitsForTheRunningJobAlone) {
  pushMany("a", 500, /*interactive=*/true);
  const auto running = tryPop();
  pushMany("b", 1, /*interactive=*/false);
  queue.release(running, false);
  EXPECT_EQ(runAll().front(), "b");
}

TEST_F(JobQueueTest, TenantsTakeTurnsAndEachDoesItsInteractiveJobsFirst) {
  pushMany("a", 3, false);
  pushMany("b", 3, false);
  pushMany("c", 2, false);
  pushMany("a", 1, true);
  EXPECT_EQ(absl::StrJoin(runAll(), ""), "Abcabcaba");
}

TEST_F(JobQueueTest, BatchJobsYieldToAnotherTenantsInteractiveOnesButDoNotStarve) {
  pushMany("a", 3, false);
  pushMany("b", 20, true);
  EXPECT_EQ(absl::StrJoin(runAll(), ""), "aBBBBBBBBBaBBBBBBBBBaBB");
}

TEST_F(JobQueueTest, ATenantWithLongJobsHoldsNoMoreWorkersThanOneWithShortOnes) {
  pushMany("a", 5, true);
  pushMany("b", 5, false);
  const auto long_job = tryPop();
  EXPECT_EQ(absl::StrJoin(runAll(), ""), "bbbbbAAAA");
}

TEST_F(JobQueueTest, APromotedJobGoesFirst) {
  pushMany("a", 3, false);
  queue.promote(last);
  EXPECT_EQ(tryPop(), last);
}

TEST(Shares, OneTenantCannotLockAnotherOut) {
  Shares shares;
  shares.take("a", 10);
  EXPECT_FALSE(shares.allows("a", 1, 10));
  EXPECT_TRUE(shares.allows("b", 5, 10));
  shares.take("b", 5);
  EXPECT_FALSE(shares.allows("b", 1, 10));
  shares.giveBack("a", 10);
  EXPECT_TRUE(shares.allows("b", 5, 10));
}

TEST_F(JobQueueTest, AJobWaitsForMemory) {
  ASSERT_TRUE(push("large", 1).ok() && push("next", 2).ok());
  const auto large = tryPop();
  EXPECT_TRUE(queue.admitMemory(*large, kGiB));
  EXPECT_EQ(tryPop(), nullptr);
  queue.release(large, false);
  EXPECT_THAT(runAll(), testing::ElementsAre("next"));
}

TEST_F(JobQueueTest, TheYoungerOfTwoGrowingJobsYieldsAndRunsLater) {
  ASSERT_TRUE(push("older", 1).ok() && push("younger", 2).ok());
  const auto older = tryPop();
  const auto younger = tryPop();
  EXPECT_TRUE(queue.admitMemory(*younger, kGiB / 2));
  EXPECT_TRUE(queue.admitMemory(*older, kGiB / 4 * 3));
  EXPECT_FALSE(queue.admitMemory(*younger, kGiB / 2));
  queue.release(younger, true);
  EXPECT_EQ(tryPop(), nullptr);
  queue.release(older, false);
  EXPECT_THAT(runAll(), testing::ElementsAre("younger"));
}

}  // namespace
}  // namespace passmill::server
