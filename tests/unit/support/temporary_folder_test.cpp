#include "support/temporary_folder.h"

#include <gtest/gtest.h>

#include <chrono>

#include "support/files.h"

namespace passmill {
namespace {

namespace fs = std::filesystem;

void makeOld(const fs::path& folder) {
  fs::last_write_time(folder, fs::file_time_type::clock::now() - std::chrono::hours(1));
}

TEST(TemporaryFolder, IsPrivateAndGoesWithAllThatIsInIt) {
  const TemporaryFolder parent;
  {
    const TemporaryFolder folder("job-", fs::relative(parent.path()));
    EXPECT_TRUE(folder.path().is_absolute());
    EXPECT_TRUE(folder.path().filename().native().starts_with("job-"));
    EXPECT_EQ(fs::status(folder.path()).permissions(), fs::perms::owner_all);
    fs::create_directory(folder.path() / "inner");
    ASSERT_TRUE(replaceFile(folder.path() / "inner/file", "text", 0600));
    EXPECT_FALSE(fs::is_empty(parent.path()));
  }
  EXPECT_TRUE(fs::is_empty(parent.path()));
}

TEST(TemporaryFolder, HasNoPathIfItCannotBeMade) {
  EXPECT_EQ(TemporaryFolder("job-", "/no/such/folder").path(), "");
  EXPECT_EQ(TemporaryFolder("job-", "").path(), "");
}

TEST(TemporaryFolder, OnlyOldOnesThatNobodyHoldsCountAsAbandoned) {
  const TemporaryFolder parent;
  const TemporaryFolder in_use("job-", parent.path());
  for (const char* name : {"job-killed", "job-young", "other"}) {
    fs::create_directory(parent.path() / name);
  }
  for (const fs::path& old : {in_use.path(), parent.path() / "job-killed", parent.path() / "other"})
    makeOld(old);

  TemporaryFolder::removeAbandoned("job-", parent.path());
  EXPECT_FALSE(fs::exists(parent.path() / "job-killed"));
  EXPECT_TRUE(fs::exists(parent.path() / "job-young"));
  EXPECT_TRUE(fs::exists(parent.path() / "other"));
  EXPECT_TRUE(fs::exists(in_use.path()));
}

}  // namespace
}  // namespace passmill
