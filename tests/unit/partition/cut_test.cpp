#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <set>

#include "partition/ir_text.h"

namespace passmill::partition {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

constexpr int kHeavy = 20'000;
const std::string kAmd = "target triple = \"amdgcn-amd-amdhsa\"\n";

std::string function(const std::string& heading, const std::string& body, int size) {
  std::string text = "define " + heading + " {\n  " + body + "\n";
  for (int i = 0; i < size; ++i) text += "  fence acquire\n";
  return text + "  ret void\n}\n";
}

std::string kernel(const std::string& name, const std::string& body = "", int size = kHeavy) {
  return function("amdgpu_kernel void @" + name + "()", body, size);
}

std::string partOf(const std::string& module, const std::string& name) {
  for (const IrPart& part : cutIr(module)) {
    if (part.name == name) return part.text;
  }
  return "no part of " + name;
}

TEST(CutIr, DropsThePathAndSourceOffsetsAloneFromAWholeModule) {
  const std::vector<IrPart> parts = cutIr(
      "; ModuleID = '/a'\nsource_filename = \"/a\"\n"
      "  call void asm \", !srcloc !1\", \"\"(), !srcloc !2, !other !3\n"
      "  call void asm \"\", \"\"(), !srcloc !3\n!2 = !{i64 7}\n!3 = !{i64 8}\n");
  ASSERT_THAT(parts, SizeIs(1));
  EXPECT_EQ(parts[0].text,
            "  call void asm \", !srcloc !1\", \"\"(), !other !3\n"
            "  call void asm \"\", \"\"()\n!3 = !{i64 8}\n");
}

TEST(CutIr, WritesAPartThatDoesNotShowTheRestOfItsModule) {
  const std::string module =
      "source_filename = \"/a/$N.cu\"\n" + kAmd +
      "%class.anon.$N = type { i8 }\n%struct.other = type { i$N }\n"
      "@.str.$N = private unnamed_addr constant [2 x i8] c\"@\\00\"\n" +
      kernel("a", "%1 = alloca %struct.other") +
      kernel("b",
             "%1 = load %class.anon.$N, ptr @.str.$N, !tbaa !$N\n"
             "  call void asm \"s_nop 0\", \"\"() #$N, !srcloc !1$N") +
      "attributes #$N = { nounwind }\n!$N = !{!2$N}\n!1$N = !{i64 $N}\n!2$N = !{!\"int\"}\n";
  const std::string part = partOf(absl::StrReplaceAll(module, {{"$N", "3"}}), "b");
  EXPECT_EQ(part, partOf(absl::StrReplaceAll(module, {{"$N", "8"}}), "b"));
  EXPECT_THAT(part, AllOf(HasSubstr("c\"@\\00\""), HasSubstr("!1 = !{!\"int\"}"),
                          HasSubstr("%struct.0 = type { i8 }"), Not(HasSubstr("i3"))));
}

TEST(CutIr, PacksSmallKernelsSoThatAnEditChangesOnePart) {
  constexpr int kKernels = 100;
  const auto textsWith = [](int extra) {
    std::string module = kAmd;
    for (int i = 0; i < kKernels; ++i)
      module += kernel("k" + std::to_string(i), "", 1000 + (i == 17 ? extra : 0));
    std::set<std::string> texts;
    for (const IrPart& part : cutIr(module)) texts.insert(part.text);
    return texts;
  };
  const std::set<std::string> before = textsWith(0);
  EXPECT_THAT(before.size(), AllOf(testing::Ge(5), testing::Le(11)));
  EXPECT_EQ(
      std::ranges::count_if(textsWith(30), [&](auto& text) { return !before.contains(text); }), 1);
}

TEST(CutIr, KeepsTheInstantiationsOfATemplateTogether) {
  std::string module = kAmd;
  for (const std::string name : {"_Z3oneILi", "_ZN2ns3twoILi"}) {
    for (int i = 0; i < 10; ++i) module += kernel(name + std::to_string(i) + "EEvv", "", 1000);
  }
  const std::vector<IrPart> parts = cutIr(module);
  ASSERT_THAT(parts, SizeIs(2));
  for (const IrPart& part : parts)
    EXPECT_NE(part.text.find("3one") == std::string::npos,
              part.text.find("3two") == std::string::npos);
}

TEST(CutIr, SpendsItsOnlyCutOnPartingALoneKernelFromATemplate) {
  std::string module = kAmd + kernel("fill", "", 1);
  for (int i = 0; i < 12; ++i)
    module += kernel("_Z4sortILi" + std::to_string(i) + "EEvv", "", 1500);
  ASSERT_THAT(cutIr(module), SizeIs(2));
  EXPECT_THAT(partOf(module, "fill"), AllOf(HasSubstr("@fill("), Not(HasSubstr("4sort"))));
}

TEST(CutIr, CountsTheInlinedCodeThatBothPartsWouldSimplify) {
  const auto partsWith = [](const std::string& second_callee) {
    std::string module = kAmd + kernel("a", "call void @f()", 1) +
                         kernel("b", "call void @" + second_callee + "()", 1);
    for (const std::string name : {"f", "g"})
      module += function("internal void @" + name + "() #0", "", kHeavy);
    return cutIr(module + "attributes #0 = { alwaysinline }\n").size();
  };
  EXPECT_EQ(partsWith("g"), 2);
  EXPECT_EQ(partsWith("f"), 1);
}

TEST(CutIr, KeepsTheCallersOfAFunctionThatIsNotInlinedTogether) {
  const auto partsWith = [](const std::string& attribute, int size, const std::string& after = "") {
    const std::string call = "call void @f()\n" + after + "1:";
    return cutIr(kAmd + function("internal void @f() #0", "", size) + kernel("a", call) +
                 kernel("b", call) + kernel("c") + "attributes #0 = { " + attribute + " }\n")
        .size();
  };
  EXPECT_EQ(partsWith("nounwind", 100), 3);
  EXPECT_EQ(partsWith("alwaysinline", 2000), 3);
  EXPECT_EQ(partsWith("nounwind", 2000), 2);
  EXPECT_EQ(partsWith("noinline", 1), 2);
  EXPECT_EQ(partsWith("nounwind", 100, "  unreachable\n"), 2);
}

TEST(CutIr, StandsInForTheCallersInOtherParts) {
  const auto standIn = [](const std::string& other) {
    return partOf(kAmd + function("internal void @f(i32 %0, i32 %1, i32 %2, ptr %3)", "", 100) +
                      kernel("_Z1aILi1EEvv", "call void @f(i32 7, i32 1, i32 %0, ptr %1)") +
                      kernel(other, "call void @f(i32 7, i32 2, i32 %0, ptr %1)"),
                  "_Z1aILi1EEvv");
  };
  EXPECT_THAT(standIn("b"), HasSubstr("call void @f(i32 7, i32 %1, i32 %2, ptr %3) noinline"));
  EXPECT_THAT(standIn("_Z1aILi2EEvv"),
              HasSubstr("call void @f(i32 7, i32 %1, i32 %__passmill_caller0.2, ptr %3) noinline"));
}

TEST(CutIr, LeavesWholeWhatItCannotDivideExactly) {
  const std::string sound = kAmd + kernel("a") + kernel("b");
  ASSERT_THAT(cutIr(sound), SizeIs(2));
  for (const std::string& addition : {
           std::string("module asm \"s_nop 0\"\n"),
           std::string("something new\n"),
           std::string("@c = alias void (), ptr @a\n"),
           std::string("@llvm.global_ctors = appending global [0 x ptr] []\n"),
           std::string("@0 = internal global i8 0\n"),
           std::string("@c = global ptr @missing\n"),
           std::string("@c = global i8 0, comdat($a)\n"),
           std::string("@c = global [1 x i8] c\"unfinished\n"),
           std::string("declare i32 @printf(ptr, ...)\n"),
           std::string("attributes #0 = { sanitize_address }\n"),
           std::string("!llvm.printf.fmts = !{}\n"),
           std::string("!0 = !{ptr @a}\n"),
           std::string("!llvm.dbg.cu = !{!0}\n!0 = !DICompileUnit(emissionKind: FullDebug)\n"),
           kernel("a"),
           kernel("c", "call void %0()"),
           kernel("c", R"(call void asm "nop\0As_branch a", ""())"),
           kernel("c", R"(call void asm ".set x, 1", ""())"),
           kernel("c", "store ptr blockaddress(@c, %1), ptr null"),
           function("amdgpu_kernel void @c() #0", "", 0) + "attributes #0 = { optnone }\n",
       }) {
    EXPECT_THAT(cutIr(sound + addition), SizeIs(1)) << addition.substr(0, 80);
  }
}

TEST(CutIr, FollowsALongChainOfCalls) {
  constexpr int kDepth = 100'000;
  std::string module = kAmd + kernel("a", "call void @f0()") + kernel("b");
  for (int i = 0; i < kDepth; ++i) {
    module += function("internal void @f" + std::to_string(i) + "()",
                       i + 1 < kDepth ? "call void @f" + std::to_string(i + 1) + "()" : "", 0);
  }
  EXPECT_THAT(partOf(module, "a"), HasSubstr("define internal void @f99999()"));
}

}  // namespace
}  // namespace passmill::partition
