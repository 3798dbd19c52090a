#include "server/observe/label_budget.h"

#include <gmock/gmock.h>

namespace passmill::server {
namespace {

prometheus::Labels numbered(size_t number) { return {{"flag", std::to_string(number)}}; }

TEST(LabelBudget, MakesRoomByRemovingOnlyIdleSeries) {
  std::vector<prometheus::Labels> removed;
  LabelBudget budget([&](const prometheus::Labels& labels) { removed.push_back(labels); });
  const LabelBudget::Clock::time_point start;
  for (size_t i = 0; i < LabelBudget::kPerTenant; ++i) {
    EXPECT_TRUE(budget.admit("a", numbered(i), start));
  }
  EXPECT_FALSE(budget.admit("a", numbered(1000), start + LabelBudget::kIdle / 2));
  EXPECT_TRUE(budget.admit("b", numbered(0), start + LabelBudget::kIdle / 2));
  EXPECT_TRUE(budget.admit("a", numbered(1000), start + LabelBudget::kIdle));
  EXPECT_EQ(removed.size(), LabelBudget::kPerTenant - 1);
  EXPECT_THAT(removed, testing::Not(testing::Contains(numbered(0))));
}

TEST(LabelBudget, IsBoundedHoweverManyTenantsThereAre) {
  LabelBudget budget;
  for (size_t i = 0; i < LabelBudget::kInAll; ++i) {
    EXPECT_TRUE(budget.admit(std::to_string(i), numbered(i)));
  }
  EXPECT_FALSE(budget.admit("one more", numbered(LabelBudget::kInAll)));
}

}  // namespace
}  // namespace passmill::server
