#include "toolchain/tool.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/temporary_folder.h"

namespace passmill::toolchain {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Words = std::vector<std::string>;

// This test's own program stands for a tool: it loads libraries that are not the system's.
class IdentifyTool : public testing::Test {
 protected:
  static Tool identify(const fs::path& program, const Words& environment = {},
                       ToolKind kind = ToolKind::kClang) {
    return identifyTool(kind, program, environment, digestOfFile).value();
  }
  fs::path copy(const fs::path& file, const fs::path& to) {
    fs::create_directories((folder_.path() / to).parent_path());
    fs::copy_file(file, folder_.path() / to);
    return folder_.path() / to;
  }
  static void change(const fs::path& file) { std::ofstream(file, std::ios::app) << '\n'; }

  TemporaryFolder folder_;
  const fs::path self_ = fs::read_symlink("/proc/self/exe");
};

TEST_F(IdentifyTool, TheDigestFollowsTheLoadedLibrariesAndNotTheirPlace) {
  const Tool original = identify(self_);
  ASSERT_GT(original.files.size(), 1);
  const fs::path library = copy(original.files[1], "lib" / original.files[1].filename());
  const std::string path = "LD_LIBRARY_PATH=" + library.parent_path().native();

  const Tool moved = identify(self_, {path + ":", "HOME=/"});
  EXPECT_EQ(moved.files[1], library);
  EXPECT_EQ(moved.digest, original.digest);
  EXPECT_EQ(moved.environment, Words{path});
  EXPECT_EQ(stampOf(moved.files), moved.stamp);

  change(library);
  EXPECT_NE(stampOf(moved.files), moved.stamp);
  EXPECT_NE(identify(self_, {path}).digest, original.digest);
}

TEST_F(IdentifyTool, TheCLibraryIsLoadedButNotInTheDigest) {
  const Tool tool = identify("/bin/true");
  EXPECT_THAT(tool.files, testing::ElementsAre("/bin/true"));
  EXPECT_EQ(std::ranges::count(tool.system_files, "libc.so.6", &fs::path::filename), 1);
  EXPECT_EQ(identify(copy("/bin/true", "other")).digest, tool.digest);
  EXPECT_NE(identify("/bin/true", {}, ToolKind::kPtxas).digest, tool.digest);
}

TEST_F(IdentifyTool, LibdeviceIsPartOfCicc) {
  const fs::path cicc = copy("/bin/true", "nvvm/bin/cicc");
  EXPECT_THAT(std::string(identifyTool(ToolKind::kCicc, cicc, {}, digestOfFile).status().message()),
              HasSubstr("libdevice.10.bc"));
  copy("/bin/true", "nvvm/libdevice/libdevice.10.bc");
  const fs::path other = copy("/bin/true", "other/libdevice.10.bc");
  const Words named = {"NVVMIR_LIBRARY_DIR=" + other.parent_path().native()};
  const storage::Digest own = identify(cicc, {}, ToolKind::kCicc).digest;
  EXPECT_EQ(identify(cicc, named, ToolKind::kCicc).digest, own);
  change(other);
  EXPECT_NE(identify(cicc, named, ToolKind::kCicc).digest, own);
}

TEST_F(IdentifyTool, AScriptIsNoTool) {
  const fs::path script = folder_.path() / "ptxas";
  std::ofstream(script) << "#!/bin/sh\nexec ptxas \"$@\"\n";
  EXPECT_THAT(
      std::string(identifyTool(ToolKind::kPtxas, script, {}, digestOfFile).status().message()),
      HasSubstr("a script"));
}

TEST(DisturbingVariable, NamesOneThatTheToolReads) {
  const Words usual = {"PATH=/bin", "NVVMIR_LIBRARY_DIR=/cuda", "_NVVM_BRANCH_=nvvm",
                       "LD_PRELOAD="};
  EXPECT_EQ(disturbingVariable(ToolKind::kCicc, usual), "");
  EXPECT_EQ(disturbingVariable(ToolKind::kCicc, Words{"NV_NVVM_VERSION=nvvm70"}),
            "NV_NVVM_VERSION");
  EXPECT_EQ(disturbingVariable(ToolKind::kClang, Words{"NV_NVVM_VERSION=nvvm70"}), "");
  EXPECT_EQ(disturbingVariable(ToolKind::kClang, Words{"LD_PRELOAD=a.so"}), "LD_PRELOAD");
}

}  // namespace
}  // namespace passmill::toolchain
