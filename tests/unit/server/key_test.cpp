#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <set>

#include "compiler/resolve/options.h"
#include "server/schedule/job_key.h"
#include "tests/unit/compiler/known_toolchain.h"

namespace passmill::server {
namespace {

using resolve::knownToolchain;
using resolve::resolveOptions;

using namespace storage;

Digest keyOf(const v1::Options& options, v1::Vendor vendor = v1::VENDOR_NVIDIA) {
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
  const Digest key = jobKey("", a, with_a, hashFields({a}));
  RC_ASSERT(key == jobKey("", a, with_a, hashFields({a})));
  RC_ASSERT(jobKey(a, "", with_a, hashFields({a})) != jobKey(b, "", with_a, hashFields({a})));
  RC_ASSERT(key != jobKey("", b, with_a, hashFields({a})));
  RC_ASSERT(key != jobKey("", a, with_b, hashFields({a})));
  RC_ASSERT(key != jobKey("", a, with_a, hashFields({b})));
}

RC_GTEST_PROP(Key, SurvivesHexadecimal, (const std::string& text)) {
  const Digest key = hashFields({text});
  RC_ASSERT(digestFromHex(toHex(key)) == key);
  RC_ASSERT(!digestFromHex(toHex(key).substr(1) + "g"));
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

TEST(Key, OfAVendorThatTheApiDoesNotNameHasNoOtherVendorsOptions) {
  const auto unnamed = static_cast<v1::Vendor>(1001);
  EXPECT_EQ(keyOf({}, unnamed), keyOf(parse(R"(backend_options: ["nvptx-short-ptr", "spirv-ext=+a"]
                                               code_object_version: 5 ptxas_options: "-O1")"),
                                      unnamed));
  EXPECT_NE(keyOf({}, unnamed), keyOf(parse(R"(backend_options: "unroll-threshold=1")"), unnamed));
}

TEST(Key, DiffersForEachOption) {
  // Values that each ask for something else than the default and than each other.
  const std::map<std::string, std::vector<std::string>> values = {
      {"opt_level", {"0", "1", "2"}},
      {"passes", {"'sroa'", "'gvn'"}},
      {"backend_options", {"'nvptx-short-ptr'", "'nvptx-short-ptr=false'", "'unroll-threshold=1'"}},
      {"libraries", {"''", "['a', 'b']", "['b', 'a']", "'ab'"}},
      {"specializations",
       {"{kernel: 'a' value: '4'}", "{kernel: 'b' value: '4'}", "{kernel: 'a' value: '8'}",
        "{kernel: 'a' argument: 1 value: '4'}", "{kernel: 'a' alignment: 4}",
        "{kernel: 'a' block {x: 4 y: 1 z: 1}}", "{kernel: 'a' block {x: 1 y: 4 z: 1}}"}},
      {"print_after", {"'gvn'", "'sroa'"}},
      {"remarks", {"'gvn'", "'all'"}},
      {"code_object_version", {"4", "5"}},
      {"ptxas_options", {"'--maxrregcount=64'", "'--maxrregcount=32'", "'-O1'"}},
      {"ptxas", {"'12.8'", "'12.9'"}},
      {"ptx_version", {"80", "88"}}};

  const v1::Options defaults = resolveOptions({}, v1::VENDOR_AMD, knownToolchain()).value();
  std::set<std::pair<Digest, Digest>> keys = {{keyOf({}, v1::VENDOR_AMD), keyOf({})}};
  for (int i = 0; i < v1::Options::descriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor& field = *v1::Options::descriptor()->field(i);
    std::vector<std::string> tried;
    if (values.contains(field.name())) tried = values.at(field.name());
    if (field.type() == google::protobuf::FieldDescriptor::TYPE_BOOL) tried = {"true"};
    for (int k = 1; field.enum_type() != nullptr && k < field.enum_type()->value_count(); ++k) {
      const auto* value = field.enum_type()->value(k);
      if (value != v1::Options::GetReflection()->GetEnum(defaults, &field))
        tried.push_back(value->name());
    }
    EXPECT_FALSE(tried.empty()) << "this test has no value for " << field.name();
    for (const std::string& value : tried) {
      const v1::Options options = parse(field.name() + ": " + value);
      // Some are for one vendor only.
      EXPECT_TRUE(keys.emplace(keyOf(options, v1::VENDOR_AMD), keyOf(options)).second)
          << field.name() << ": " << value;
    }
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
