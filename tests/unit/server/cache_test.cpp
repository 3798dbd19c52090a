#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "storage/disk_cache.h"
#include "storage/entry_format.h"
#include "storage/memory_cache.h"
#include "support/files.h"
#include "tests/unit/scratch_folder.h"

namespace passmill::server {
namespace {

using namespace storage;

Digest key(std::string_view name) { return hashFields({name}); }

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

TEST(MemoryCache, DropsWhatWasLeastRecentlyUsed) {
  prometheus::Gauge size;
  MemoryCache cache(35'000, size);
  const auto payload = std::make_shared<const std::string>(10'000, 'x');
  for (const char* name : {"a", "b", "c"}) cache.store(key(name), payload);
  EXPECT_TRUE(cache.find(key("a")));
  cache.store(key("d"), payload);
  EXPECT_FALSE(cache.find(key("b")));
  for (const char* name : {"a", "c", "d"}) EXPECT_TRUE(cache.find(key(name))) << name;
  EXPECT_LE(size.Value(), 35'000);
}

TEST(MemoryCache, OneHugeEntryDoesNotEmptyIt) {
  prometheus::Gauge size;
  MemoryCache cache(10'000, size);
  cache.store(key("small"), std::make_shared<const std::string>("x"));
  cache.store(key("huge"), std::make_shared<const std::string>(9'700, 'x'));
  EXPECT_TRUE(cache.find(key("small")));
  EXPECT_FALSE(cache.find(key("huge")));
}

TEST(DiskCache, ClearLeavesOtherFilesAlone) {
  const ScratchFolder folder;
  Metrics metrics;
  DiskCache cache(folder.path(), 1 << 20, metrics);
  cache.store(key("a"), "payload");
  const auto stranger = folder.path() / "v1" / toHex(key("a")).substr(0, 2) / "notes.txt";
  ASSERT_TRUE(replaceFile(stranger, "mine", 0600));
  EXPECT_EQ(cache.find(key("a")), "payload");
  EXPECT_TRUE(cache.clear());
  EXPECT_FALSE(cache.find(key("a")));
  EXPECT_EQ(readFile(stranger), "mine");
}

}  // namespace
}  // namespace passmill::server
