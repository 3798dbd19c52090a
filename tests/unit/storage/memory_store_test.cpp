#include "storage/memory_store.h"

#include <gtest/gtest.h>

#include "tests/unit/storage/entries.h"

namespace passmill::storage {
namespace {

TEST(MemoryStore, DropsWhatWasLeastRecentlyUsed) {
  uint64_t size = 0;
  MemoryStore store(35'000, [&](uint64_t bytes) { size = bytes; });
  const std::string payload(10'000, 'x');
  for (const char* name : {"a", "b", "c"}) ASSERT_TRUE(keep(store, key(name), payload));
  EXPECT_TRUE(find(store, key("a")));
  ASSERT_TRUE(keep(store, key("d"), payload));
  EXPECT_FALSE(find(store, key("b")));
  for (const char* name : {"a", "c", "d"}) EXPECT_TRUE(find(store, key(name))) << name;
  EXPECT_LE(size, 35'000);
  EXPECT_GE(size, 30'000);
}

TEST(MemoryStore, TheOwnerThatHoldsTheMostLosesItsEntriesFirst) {
  MemoryStore store(12 * 10'300);
  const auto put = [&](const char* owner, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      ASSERT_TRUE(store.put(ownedBy(owner, key(i)), share(std::string(10'000, 'x'))).ok());
    }
  };
  const auto held = [&](const char* owner) {
    int count = 0;
    for (size_t i = 0; i < 100; ++i) count += find(store, ownedBy(owner, key(i))) ? 1 : 0;
    return count;
  };
  put("first", 100);
  EXPECT_EQ(held("first"), 12);
  put("small", 2);
  put("flood", 100);
  EXPECT_EQ(held("small"), 2);
  EXPECT_EQ(held("first"), 5);
  EXPECT_EQ(held("flood"), 5);
}

TEST(MemoryStore, OneHugeEntryDoesNotEmptyIt) {
  MemoryStore store(10'000);
  ASSERT_TRUE(keep(store, key("small"), "x"));
  ASSERT_TRUE(store.put(key("huge"), share(std::string(9'700, 'x'))).ok());
  EXPECT_TRUE(find(store, key("small")));
  EXPECT_FALSE(find(store, key("huge")));
}

TEST(MemoryStore, CopiesNoBytes) {
  MemoryStore store(10'000);
  const Bytes bytes = share("payload");
  ASSERT_TRUE(store.put(key("a"), bytes).ok());
  EXPECT_EQ(store.getOne(key("a")).value(), bytes);
}

}  // namespace
}  // namespace passmill::storage
