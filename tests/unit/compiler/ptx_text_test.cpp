#include "compiler/targets/nvidia/ptx_text.h"

#include <gtest/gtest.h>

#include "compiler/targets/nvidia/ptx_input.h"

namespace passmill::compiler::nvidia {
namespace {

TEST(PtxVersionIn, ReadsTheHeader) {
  EXPECT_EQ(ptxVersionIn("//\n.version 8.8\n.target sm_80\n"), 88);
  EXPECT_EQ(ptxVersionIn(".target sm_80\n"), 0);
}

TEST(DescribePtxLine, NamesTheFunction) {
  constexpr std::string_view kPtx = ".func (.param .b32 r) f(\n{\n}\n.visible .entry k(\n\tbad;\n";
  EXPECT_EQ(describePtxLine(kPtx, 2), " (in function 'f', at '{')");
  EXPECT_EQ(describePtxLine(kPtx, 5), " (in function 'k', at 'bad;')");
  EXPECT_EQ(describePtxLine(kPtx, 6), "");
}

TEST(OutlinePtx, ReadsTheHeaderInAnyLayout) {
  const PtxOutline outline = outlinePtx("// .version 7.0\n.version\t8.5 .target debug,compute_90a");
  EXPECT_EQ(outline.version, 85);
  EXPECT_EQ(outline.chip, "sm_90a");
}

TEST(OutlinePtx, ListsOnlyEntriesWithABody) {
  const PtxOutline outline = outlinePtx(R"(
      .file 1 "http://.entry a(){}" /* .entry b() {} */ .extern .entry c(); .func f() {}
      .entry d .pragma "nounroll"; {}
      .entry e(.param.u64.ptr.global.align 16 p, .param .align 8 .b8 s [ 24 ]) .maxntid 1, 2 {})");
  ASSERT_EQ(outline.entries.size(), 2);
  EXPECT_EQ(outline.entries[0].name, "d");
  std::string parameters;
  for (const auto& [name, type] : outline.entries[1].parameters)
    parameters.append(type).append(" ").append(name) += ';';
  EXPECT_EQ(parameters, "u64 p;b8[24] s;");
}

TEST(TidyPtx, ChangesNoCode) {
  using namespace std::string_literals;
  EXPECT_EQ(tidyPtx("a; // \xC3\xA9\n\"//\xC3\"\0\0\n"s), "a; // ??\n\"//\xC3\"");
  EXPECT_EQ(tidyPtx("a\0b"s), "a\0b"s);
  EXPECT_EQ(tidyPtx("// a\rb"), "// a\nb");
  EXPECT_EQ(tidyPtx("// a\rb\n"), "// a\rb\n");
}

}  // namespace
}  // namespace passmill::compiler::nvidia
