#include "compiler/targets/nvidia/ptx_text.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace passmill::compiler::nvidia
