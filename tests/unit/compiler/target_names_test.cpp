#include "compiler/resolve/target_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "support/text.h"
#include "tests/unit/compiler/known_toolchain.h"

namespace passmill::resolve {
namespace {

using testing::HasSubstr;

std::string errorFor(std::string_view spelling) {
  return std::string(resolveTarget(spelling, knownToolchain()).status().message());
}

RC_GTEST_PROP(TargetNames, OrderAndCaseDoNotMatter, (bool swapped, bool upper)) {
  const auto sramecc = *rc::gen::element<std::string>("", ":sramecc+", ":sramecc-");
  const auto xnack = *rc::gen::element<std::string>("", ":xnack+", ":xnack-");
  std::string spelling = "gfx90a" + (swapped ? xnack + sramecc : sramecc + xnack);
  if (upper) absl::AsciiStrToUpper(&spelling);
  const ResolvedTarget target = resolveTarget(spelling, knownToolchain()).value();
  RC_ASSERT(target.name == "gfx90a" + sramecc + xnack);
  RC_ASSERT(target.chip == "gfx90a");
}

RC_GTEST_PROP(TargetNames, AnyTextResolvesForGoodOrGetsAPrintableError,
              (const std::string& noise)) {
  const auto pieces = *rc::gen::container<std::vector<std::string>>(
      *rc::gen::inRange<size_t>(1, 4),
      rc::gen::element<std::string>("gfx942", "sm_80", "xnack+", "xnack-", "sramecc", "", noise));
  const auto target = resolveTarget(absl::StrJoin(pieces, ":"), knownToolchain());
  if (target.ok()) {
    RC_ASSERT(resolveTarget(target->name, knownToolchain()).value().name == target->name);
  } else {
    const std::string message(target.status().message());
    RC_ASSERT(message == validUtf8(message));
    RC_ASSERT(message.find('\n') == std::string::npos);
  }
}

TEST(TargetNames, AnAliasIsItsTarget) {
  EXPECT_EQ(resolveTarget("vulkan1.3", knownToolchain()).value().name, "vulkan");
}

TEST(TargetNames, AMisspellingGetsASuggestion) {
  EXPECT_THAT(errorFor("gfx924"), HasSubstr("did you mean 'gfx942'?"));
  EXPECT_THAT(errorFor("sm80"), HasSubstr("did you mean 'sm_80'?"));
  EXPECT_THAT(errorFor("compute_80"), HasSubstr("did you mean 'sm_80'?"));
  EXPECT_THAT(errorFor("x86_64"), HasSubstr("passmill targets"));
}

TEST(TargetNames, SettingsMustBeTheChips) {
  EXPECT_THAT(errorFor("gfx1100:xnack+"), HasSubstr("takes none"));
  EXPECT_THAT(errorFor("gfx90a:xnack"), HasSubstr("+ or -"));
  EXPECT_THAT(errorFor("gfx90a:xnack+:xnack-"), HasSubstr("both on and off"));
}

}  // namespace
}  // namespace passmill::resolve
