#include "server/observe/status_page.h"

#include <gmock/gmock.h>

namespace passmill::server {
namespace {

TEST(StatusPage, EscapesWhatAWorkerSays) {
  v1::GetStatsResponse stats;
  v1::PassTiming& pass = *stats.add_costliest_passes();
  pass.set_name("<script>&\"'");
  pass.set_stage("<img>");
  const std::string page = statusPage(stats, {}, /*ready=*/true);
  EXPECT_THAT(page, testing::HasSubstr("&lt;script&gt;&amp;&quot;&#39; <small>&lt;img&gt;"));
  EXPECT_THAT(page, testing::Not(testing::HasSubstr("nan")));
}

}  // namespace
}  // namespace passmill::server
