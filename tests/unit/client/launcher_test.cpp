// The launcher's readers of text. tests/e2e/launcher/test_launcher.py runs it whole.
#include <gmock/gmock.h>

#include <array>

#include "client/launcher/dependencies.h"
#include "client/launcher/driver.h"
#include "client/launcher/stable_ir.h"

namespace passmill::launcher {
namespace {

TEST(DriverOutput, KeepsWordsWholeAndWarningsApart) {
  const DriverAnswer answer = parseDriverOutput(
      "AMD clang version 19.0.0git (x)\nTarget: t\nclang: warning: unused\n (in-process)\n"
      " \"clang\" \"a b\" \"-DX=\\\"\\$\\\\\\\"\" \"two\nlines\" \"\"\n \"ld\"\n");
  EXPECT_EQ(answer.clang_major, 19);
  EXPECT_EQ(answer.warnings, "clang: warning: unused\n");
  EXPECT_THAT(answer.jobs,
              testing::ElementsAre(Command{"clang", "a b", "-DX=\"$\\\"", "two\nlines", ""},
                                   Command{"ld"}));
}

TEST(StableIr, DropsThePathAndSourceOffsetsAlone) {
  EXPECT_EQ(stableIr("; ModuleID = '/a'\nsource_filename = \"/a\"\n"
                     "  call void asm \"\", \"\"(), !srcloc !1, !dbg !12\n"
                     "  call void asm \"x, !srcloc !12\", \"\"()\n"
                     "  call void asm \"\", \"\"(), !srcloc !2\n"
                     "  %p = load ptr, ptr %q, !align !2\n"
                     "!1 = !{i64 77}\n!2 = !{i64 16}\n!12 = !{}"),
            "  call void asm \"\", \"\"(), !dbg !12\n"
            "  call void asm \"x, !srcloc !12\", \"\"()\n"
            "  call void asm \"\", \"\"()\n"
            "  %p = load ptr, ptr %q, !align !2\n"
            "!2 = !{i64 16}\n!12 = !{}");
}

TEST(Dependencies, GainWhatOnlyTheDeviceSideRead) {
  const std::array<std::string, 2> devices = {"device: a.cu b.h \\\n  my\\ dev.h\n",
                                              "device: a.cu my\\ dev.h\n"};
  EXPECT_EQ(mergeDependencies("a.o: a.cu \\\n  b.h\nb.h:\n", devices, /*phony=*/true),
            "a.o: a.cu \\\n  b.h \\\n  my\\ dev.h\nb.h:\nmy\\ dev.h:\n");
  const std::string complete = "a.o b.o: \\\n my\\ dev.h a.cu b.h\n";
  EXPECT_EQ(mergeDependencies(complete, devices, /*phony=*/false), complete);
}

}  // namespace
}  // namespace passmill::launcher
