#include "server/job_queue.h"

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
    task.input = std::make_shared<const std::string>();
    task.name = name;
    task.lane = lane;
    return queue.push(std::move(task), {});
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
