#include "server/workers/courier.h"

#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <vector>

namespace passmill::server {
namespace {

TEST(Courier, RunsEveryErrandInOrderBeforeItIsDestroyed) {
  std::vector<int> sent(1000);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<int> run;
  {
    Courier courier;
    for (const int number : sent) courier.send([&, number] { run.push_back(number); });
  }
  EXPECT_EQ(run, sent);
}

TEST(Courier, TakesAnErrandWhileAnotherRuns) {
  std::promise<void> second_is_sent;
  bool second_ran = false;
  {
    Courier courier;
    courier.send([&] { second_is_sent.get_future().wait(); });
    courier.send([&] { second_ran = true; });
    EXPECT_FALSE(second_ran);
    second_is_sent.set_value();
  }
  EXPECT_TRUE(second_ran);
}

}  // namespace
}  // namespace passmill::server
