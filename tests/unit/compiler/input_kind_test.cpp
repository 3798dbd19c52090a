#include "compiler/driver/context/input_kind.h"

#include <gmock/gmock.h>

namespace passmill::compiler {
namespace {

TEST(InputKind, LlvmTextMayStartWithAnyOfItsEntities) {
  for (const char* text :
       {"; comment\ndefine void @f()", "target triple = \"\"", "source_filename = \"a\"",
        "@g = global i8 0", "%t = type {}", "module asm \"\"", "!0 = !{}", "!llvm.ident = !{!0}",
        "$c = comdat any", "attributes #0 = {}", "/* comment */ declare void @f()"}) {
    EXPECT_EQ(classifyInput(text).kind, InputKind::kLlvmText) << text;
  }
}

TEST(InputKind, MlirTextMayStartWithAnAliasOrAnOperation) {
  for (const char* text : {"// comment\r\nmodule {}", "module attributes {a} {}", "func.func @f()",
                           "#map = affine_map<() -> ()>", "!buffer = memref<f32>",
                           "!pointer = !llvm.ptr", "\"builtin.module\"() ({}) : () -> ()"}) {
    EXPECT_EQ(classifyInput(text).kind, InputKind::kMlirText) << text;
  }
}

TEST(InputKind, PtxStartsWithItsVersion) {
  EXPECT_EQ(classifyInput("// Generated\r\n/* by */ .version 8.0").kind, InputKind::kPtx);
}

TEST(InputKind, SaysWhatElseAnInputIs) {
  for (const auto& [text, description] : {std::pair("// Generated\n.text", "assembly"),
                                          {"#include <a>", "C++"},
                                          {"# 1 \"a.cu\"", "C++"},
                                          {"kernel void k() {}", "OpenCL"},
                                          {"\177ELF\2", "ELF"},
                                          {"; SPIR-V\n OpCapability Shader", "SPIR-V"},
                                          {"\x01\x02\x03", "binary"}}) {
    EXPECT_THAT(std::string(classifyInput(text).description), testing::HasSubstr(description))
        << text;
  }
}

TEST(Nesting, CountsBracketsOutsideStringsAndComments) {
  EXPECT_EQ(findDeepNesting("a([{x}])", ";", 2), 3U);
  EXPECT_FALSE(findDeepNesting("([]) ([]) <<>>", ";", 2));
  EXPECT_FALSE(findDeepNesting("(\"[[[\" ; {{{\n)", ";", 2));
  EXPECT_TRUE(findDeepNesting("(-> (-> (", "//", 2));
}

}  // namespace
}  // namespace passmill::compiler
