#include "support/offload_bundle.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

namespace passmill {
namespace {

RC_GTEST_PROP(OffloadBundle, UnpacksToWhatWasPacked,
              (const std::string& id, const std::string& contents)) {
  const std::string bundle = packOffloadBundle({{{"host", ""}, {id, contents}}});
  const std::vector<OffloadEntry> entries = unpackOffloadBundle(bundle);
  RC_ASSERT(entries.size() == 2U);
  RC_ASSERT(entries[1].id == id);
  RC_ASSERT(std::string(entries[1].contents) == contents);
}

TEST(OffloadBundle, OfAnotherLayoutDoesNotUnpack) {
  const std::string bundle = packOffloadBundle({{{"host", ""}, {"chip", "code"}}});
  for (size_t size = 0; size < bundle.size(); ++size) {
    EXPECT_TRUE(unpackOffloadBundle(bundle.substr(0, size)).empty()) << size;
  }
  EXPECT_TRUE(unpackOffloadBundle(bundle + '\0').empty());
}

}  // namespace
}  // namespace passmill
