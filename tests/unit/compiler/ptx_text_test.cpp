#include "compiler/targets/nvidia/ptx_text.h"

#include <gtest/gtest.h>

#include <array>

namespace passmill::compiler::nvidia {
namespace {

std::string join(std::string_view a, std::string_view b) { return joinPtx(std::array{a, b}); }

TEST(JoinPtx, KeepsOneHeader) {
  EXPECT_EQ(join(".version 8.8\n.target sm_80\na\n", ".version 8.8\n.target sm_80\nb\n"),
            ".version 8.8\n.target sm_80\na\nb\n");
}

TEST(JoinPtx, DeclaresEachSymbolOnce) {
  const std::string function = ".extern .func (.param .b32 r) vprintf\n(\n\t.param .b64 a\n)\n;";
  EXPECT_EQ(join(function, function), function);
  EXPECT_EQ(join(".visible .global .b8 table[4] = {1};\n", ".extern .global .b8 table[4];"),
            ".visible .global .b8 table[4] = {1};\n");
  EXPECT_EQ(join(".extern .shared .b8 a[];", ".extern .shared .b8 b[];"),
            ".extern .shared .b8 a[];.extern .shared .b8 b[];");
}

TEST(JoinPtx, DefinesEachConstantOnce) {
  const std::string table = ".const .align 4 .b8 table[4] = {1};\n";
  const std::string other = ".weak .global .b8 other[4] = {1};\n";
  EXPECT_EQ(join(table + other, other + table), table + other);
}

TEST(PtxVersionIn, ReadsTheHeader) {
  EXPECT_EQ(ptxVersionIn("//\n.version 8.8\n.target sm_80\n"), 88);
  EXPECT_EQ(ptxVersionIn(".target sm_80\n"), 0);
}

TEST(JoinPtx, NumbersFilesAcrossParts) {
  EXPECT_EQ(
      join("\t.loc\t1 5 0\n\t.file\t1 \"a.cu\"\n",
           "\t.loc\t1 6 0\n\t.loc\t2 7 0\n\t.file\t1 \"b.h\"\n\t.file\t2 \"a.cu\"\n"),
      "\t.loc\t1 5 0\n\t.loc\t2 6 0\n\t.loc\t1 7 0\n\t.file\t1 \"a.cu\"\n\t.file\t2 \"b.h\"\n");
}

TEST(DescribePtxLine, NamesTheFunction) {
  constexpr std::string_view kPtx = ".func (.param .b32 r) f(\n{\n}\n.visible .entry k(\n\tbad;\n";
  EXPECT_EQ(describePtxLine(kPtx, 2), " (in function 'f', at '{')");
  EXPECT_EQ(describePtxLine(kPtx, 5), " (in function 'k', at 'bad;')");
  EXPECT_EQ(describePtxLine(kPtx, 6), "");
}

}  // namespace
}  // namespace passmill::compiler::nvidia
