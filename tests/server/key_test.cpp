#include "server/key.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "server/options.h"
#include "tests/server/known_toolchain.h"

namespace passmill::server {
namespace {

Key keyOf(const v1::Options& options, v1::Vendor vendor = v1::VENDOR_NVIDIA) {
  worker::Job job;
  *job.mutable_options() = resolveOptions(options, vendor, knownToolchain()).value();
  return jobKey("", "toolchain", job, hashFields({"module"}));
}

v1::Options parse(const std::string& text) {
  v1::Options options;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &options));
  return options;
}

TEST(Key, IsSha256OfTheFieldsWithTheirLengths) {
  // printf '\3\0\0\0\0\0\0\0abc' | sha256sum
  EXPECT_EQ(toHex(hashFields({"abc"})),
            "ce91dc5eec0139adf091900d225971d6ad246a845bad791b5693a9d0d55dd391");
}

RC_GTEST_PROP(Key, ChangesWhenBytesMoveBetweenFields, (const std::string& text)) {
  const std::string_view all = text;
  const auto first = *rc::gen::inRange<size_t>(0, text.size() + 1);
  const auto second = *rc::gen::inRange<size_t>(0, text.size() + 1);
  RC_ASSERT((hashFields({all.substr(0, first), all.substr(first)}) ==
             hashFields({all.substr(0, second), all.substr(second)})) == (first == second));
}

RC_GTEST_PROP(Key, DependsOnTheToolchainTheLibrariesAndTheModule,
              (const std::string& a, const std::string& b)) {
  RC_PRE(a != b);
  worker::Job with_a;
  with_a.mutable_options()->add_libraries(a);
  worker::Job with_b;
  with_b.mutable_options()->add_libraries(b);
  const Key key = jobKey("", a, with_a, hashFields({a}));
  RC_ASSERT(key == jobKey("", a, with_a, hashFields({a})));
  RC_ASSERT(jobKey(a, "", with_a, hashFields({a})) != jobKey(b, "", with_a, hashFields({a})));
  RC_ASSERT(key != jobKey("", b, with_a, hashFields({a})));
  RC_ASSERT(key != jobKey("", a, with_b, hashFields({a})));
  RC_ASSERT(key != jobKey("", a, with_a, hashFields({b})));
}

RC_GTEST_PROP(Key, SurvivesHexadecimal, (const std::string& text)) {
  const Key key = hashFields({text});
  RC_ASSERT(keyFromHex(toHex(key)) == key);
  RC_ASSERT(!keyFromHex(toHex(key).substr(1) + "g"));
}

TEST(Key, IsSharedBySpellingsThatMeanTheSame) {
  EXPECT_EQ(keyOf({}), keyOf(parse("opt_level: 3 emit: EMIT_BINARY fp_contract: FP_CONTRACT_ON")));
  EXPECT_EQ(keyOf(parse(R"(passes: "sroa,gvn")")), keyOf(parse(R"(passes: " sroa, gvn\r\n")")));
  EXPECT_EQ(keyOf(parse(R"(backend_options: ["nvptx-short-ptr", "unroll-threshold=7"])")),
            keyOf(parse(R"(backend_options: ["unroll-threshold=1", "--unroll-threshold=007",
                                             "-nvptx-short-ptr=1"])")));
  EXPECT_EQ(keyOf({}, v1::VENDOR_AMD),
            keyOf(parse(R"(backend_options: "nvptx-short-ptr")"), v1::VENDOR_AMD));
  EXPECT_EQ(keyOf(parse(R"(backend_options: "spirv-ext=+a,+b")"), v1::VENDOR_SPIRV),
            keyOf(parse(R"(backend_options: "spirv-ext=+b,+a")"), v1::VENDOR_SPIRV));
}

TEST(Key, DiffersForEachOption) {
  std::set<Key> keys = {keyOf({})};
  for (const char* text :
       {"opt_level: 0", "opt_level: 2", R"(passes: "sroa")", "codegen_only: true",
        "fp_contract: FP_CONTRACT_OFF", R"(backend_options: "nvptx-short-ptr")",
        R"(backend_options: "nvptx-short-ptr=false")", R"(libraries: "")", "emit: EMIT_ASM",
        "allow_no_kernels: true"}) {
    EXPECT_TRUE(keys.insert(keyOf(parse(text))).second) << text;
  }
}

TEST(Options, AreRefusedIfTheyMakeNoSense) {
  for (const char* text :
       {"opt_level: 4", R"(codegen_only: true passes: "sroa")",
        R"(backend_options: "print-after-all")", R"(backend_options: "unroll-threshold=many")",
        R"(backend_options: "nvptx-short-ptr=perhaps")", R"(backend_options: "spirv-ext=+c")",
        "emit: 99"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(
        resolveOptions(parse(text), v1::VENDOR_AMD, knownToolchain()).status()))
        << text;
  }
}

TEST(Options, FromANewerClientAreRefused) {
  v1::Options options;
  v1::Options::GetReflection()->MutableUnknownFields(&options)->AddVarint(999, 1);
  EXPECT_FALSE(resolveOptions(options, v1::VENDOR_AMD, knownToolchain()).ok());
}

}  // namespace
}  // namespace passmill::server
