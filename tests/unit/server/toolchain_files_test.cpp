#include "server/workers/toolchain_files.h"

#include <gtest/gtest.h>

#include <fstream>
#include <functional>
#include <optional>

#include "support/temporary_folder.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

class ToolchainFinderTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"one", "two"}) {
      fs::create_directory(root / name);
      append(root / name / "ocml.bc");
    }
    append(root / "elsewhere.bc");
    fs::create_symlink(root / "elsewhere.bc", root / "one/ockl.bc");
    fs::create_hard_link(root / "one/ocml.bc", root / "hard.bc");
    fs::create_directory_symlink("one", root / "current");
    settings.vendor_folders["rocm-device-libs"] = root / "current";
  }

  static void append(const fs::path& file) { std::ofstream(file, std::ios::app) << "more"; }

  // Whether the next stamp shows it, although the finder had stopped looking at each file.
  bool notices(const std::function<void()>& change) {
    if (!finder) finder.emplace(settings);
    const std::string before = finder->stamp();
    for (int look = 0; look < 3; ++look) EXPECT_EQ(finder->stamp(), before);
    change();
    const std::string after = finder->stamp();
    EXPECT_EQ(after, finder->find().stamp);
    return after != before;
  }

  TemporaryFolder folder;
  const fs::path root = folder.path();
  Settings settings;
  std::optional<ToolchainFinder> finder;
};

TEST_F(ToolchainFinderTest, NoticesALibraryThatIsWrittenUnderAnyName) {
  EXPECT_TRUE(notices([&] { append(root / "current/ocml.bc"); }));
  EXPECT_TRUE(notices([&] { append(root / "hard.bc"); }));
  EXPECT_TRUE(notices([&] { append(root / "elsewhere.bc"); }));
}

TEST_F(ToolchainFinderTest, NoticesALibraryThatComesGoesOrIsReplaced) {
  EXPECT_TRUE(notices([&] { append(root / "one/new.bc"); }));
  EXPECT_TRUE(notices([&] { append(root / "one/new.bc"); }));
  EXPECT_TRUE(notices([&] { fs::remove(root / "one/new.bc"); }));
  EXPECT_TRUE(notices([&] { fs::rename(root / "two/ocml.bc", root / "elsewhere.bc"); }));
  EXPECT_TRUE(notices([&] { append(root / "elsewhere.bc"); }));
}

TEST_F(ToolchainFinderTest, FollowsALinkThatComesToLeadToAnotherFolder) {
  EXPECT_TRUE(notices([&] {
    fs::remove(root / "current");
    fs::create_directory_symlink("two", root / "current");
  }));
  EXPECT_TRUE(notices([&] { append(root / "two/ocml.bc"); }));
}

TEST_F(ToolchainFinderTest, IgnoresOtherFiles) {
  EXPECT_FALSE(notices([&] { append(root / "one/notes.txt"); }));
}

}  // namespace
}  // namespace passmill::server
