#include "storage/entry_format.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "support/files.h"
#include "tests/unit/storage/entries.h"

namespace passmill::storage {
namespace {

RC_GTEST_PROP(EntryFormat, OpensToWhatWasStored,
              (const std::string& name, const std::string& payload)) {
  RC_ASSERT(decodeEntry(key(name), encodeEntry(key(name), payload)) == payload);
}

RC_GTEST_PROP(EntryFormat, DoesNotOpenWithABitFlipped, (const std::string& payload)) {
  std::string file = encodeEntry(key("a"), payload);
  char& victim = file[*rc::gen::inRange<size_t>(0, file.size())];
  victim = static_cast<char>(victim ^ (1 << *rc::gen::inRange(0, 8)));
  RC_ASSERT(!decodeEntry(key("a"), file));
}

RC_GTEST_PROP(EntryFormat, DoesNotOpenCutShortOrWithMore, (const std::string& payload)) {
  const std::string file = encodeEntry(key("a"), payload);
  RC_ASSERT(!decodeEntry(key("a"), file.substr(0, *rc::gen::inRange<size_t>(0, file.size()))));
  RC_ASSERT(!decodeEntry(key("a"), file + '\0'));
}

RC_GTEST_PROP(EntryFormat, DoesNotOpenUnderAnotherKey, (const std::string& payload)) {
  RC_ASSERT(!decodeEntry(key("b"), encodeEntry(key("a"), payload)));
}

TEST(EntryFormat, Version1StillOpens) {
  EXPECT_EQ(
      decodeEntry(key("a"), readFile(PASSMILL_TEST_INPUTS "/formats/cache-entry-v1").value_or("")),
      "stored by version 1");
}

}  // namespace
}  // namespace passmill::storage
