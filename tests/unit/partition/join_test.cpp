#include <gmock/gmock.h>

#include <array>

#include "partition/ir_text.h"

namespace passmill::partition {
namespace {

using testing::HasSubstr;

std::string join(const std::string& a, const std::string& b) {
  const absl::StatusOr<std::string> joined = joinPtx(std::array{a, b});
  return joined.ok() ? *joined : "error: " + std::string(joined.status().message());
}

std::string function(const std::string& heading, const std::string& body) {
  return heading + "()\n{\n\t" + body + "\n}\n";
}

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

TEST(JoinPtx, GivesAVariableTheLargestAlignmentOfItsCopies) {
  const std::string narrow = ".visible .global .align 4 .b8 v[64];\n";
  const std::string wide = ".visible .global .align 16 .b8 v[64];\n";
  EXPECT_EQ(join(narrow, wide), wide);
  EXPECT_EQ(join(wide, narrow), wide);
}

TEST(JoinPtx, KeepsOneOfTwoFunctionsThatDifferOnlyInLabelsAndComments) {
  const std::string first = function(".func f", "$L__BB0_1: bra $L__BB0_1; // one");
  EXPECT_EQ(join(first, function(".func f", "$L__BB7_1: bra $L__BB7_1; // other")), first);
}

TEST(JoinPtx, RenamesWhatDiffersAndAllThatThenDiffers) {
  const std::string first = ".global .b8 s[1] = {1};\n" + function(".weak .func f", "ld %s, s;");
  const std::string second = ".global .b8 s[1] = {2};\n" + function(".weak .func f", "ld %s, s;");
  EXPECT_EQ(join(first, second + function(".visible .entry k", "call f;")),
            first + ".global .b8 s$1[1] = {2};\n" + function(".func f$1", "ld %s, s$1;") +
                function(".visible .entry k", "call f$1;"));
}

TEST(JoinPtx, LeavesInlineAssemblyAlone) {
  const std::string assembly =
      "// begin inline asm\n{\n}\n.global .b8 v;\n.version 1\n\t// end inline asm";
  const std::string first = function(".entry a", assembly);
  const std::string second = function(".entry b", assembly);
  EXPECT_EQ(join(first, second), first + second);
}

TEST(JoinPtx, NumbersFilesAcrossParts) {
  EXPECT_EQ(
      join("\t.loc\t1 5 0\n\t.file\t1 \"a.cu\"\n",
           "\t.loc\t1 6 0\n\t.loc\t2 7 0\n\t.file\t1 \"b.h\"\n\t.file\t2 \"a.cu\"\n"),
      "\t.loc\t1 5 0\n\t.loc\t2 6 0\n\t.loc\t1 7 0\n\t.file\t1 \"a.cu\"\n\t.file\t2 \"b.h\"\n");
}

TEST(JoinPtx, RefusesWhatItCannotJoin) {
  EXPECT_EQ(join(".visible .global .b8 v = 1;\n", ".visible .global .b8 v = 2;\n"),
            "error: two parts disagree about 'v'");
  EXPECT_THAT(join("", "\t.section\t.debug_info\n\t{\n\t}\n"), HasSubstr("debug information"));
}

TEST(PrepareForLink, RefusesWhatIsNoObject) {
  std::array<std::string, 2> objects = {"\177ELF\2\1" + std::string(100, '\1'), ""};
  EXPECT_THAT(std::string(prepareForLink(objects).message()), HasSubstr("ELF object"));
}

}  // namespace
}  // namespace passmill::partition
