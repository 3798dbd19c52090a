#include "storage/disk_store.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <atomic>

#include "storage/owner.h"
#include "support/files.h"
#include "support/temporary_folder.h"
#include "tests/unit/storage/entries.h"

namespace passmill::storage {
namespace {

namespace fs = std::filesystem;

class Disk : public testing::Test {
 protected:
  // It holds 64 entries, and a trim is due after 4.
  static constexpr uint64_t kCapacity = 1 << 20;
  static constexpr size_t kEntryBytes = 16 << 10;

  [[nodiscard]] DiskStore open(uint64_t capacity = kCapacity) const {
    return {folder, capacity, DiskStore::Trim::kInPut};
  }

  [[nodiscard]] fs::path pathOf(const Digest& key) const {
    return folder / "v1" / toHex(key).substr(0, 2) / toHex(key);
  }

  // Each is put by a store of its own.
  void putEntries(size_t from, size_t to, uint64_t capacity = kCapacity) const {
    for (size_t i = from; i < to; ++i) {
      ASSERT_TRUE(open(capacity).put(key(i), share(noise(kEntryBytes, i))).ok());
    }
  }

  [[nodiscard]] uint64_t bytesOfEntries() const {
    uint64_t total = 0;
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
      std::error_code gone;
      const uintmax_t size = file.file_size(gone);
      if (!gone && digestFromHex(file.path().filename().native())) total += size;
    }
    return total;
  }

  const TemporaryFolder scratch;
  const fs::path folder = scratch.path() / "cache";
};

TEST_F(Disk, KeepsAnEntryAsItIsInAPrivateFile) {
  ASSERT_TRUE(open().put(key("a"), share("payload")).ok());
  EXPECT_EQ(readFile(pathOf(key("a"))), "payload");
  EXPECT_EQ(fs::status(pathOf(key("a"))).permissions(), fs::perms(0600));
}

TEST_F(Disk, ClearLeavesOtherFilesAlone) {
  DiskStore store = open();
  ASSERT_TRUE(keep(store, key("a"), "payload"));
  const auto stranger = pathOf(key("a")).replace_filename("notes.txt");
  ASSERT_TRUE(replaceFile(stranger, "mine", 0600));
  EXPECT_EQ(find(store, key("a")), "payload");
  EXPECT_TRUE(store.clear().ok());
  EXPECT_FALSE(find(store, key("a")));
  EXPECT_EQ(readFile(stranger), "mine");
}

TEST_F(Disk, AReaderMakesNoFolderAndNeverTrims) {
  EXPECT_EQ(contentsOf(open().getOne(key(0))), std::nullopt);
  EXPECT_FALSE(fs::exists(folder));
  putEntries(0, 100, 100 * kCapacity);
  EXPECT_EQ(contentsOf(open().getOne(key(0))), noise(kEntryBytes, 0));
  EXPECT_EQ(bytesOfEntries(), 100 * kEntryBytes);
}

TEST_F(Disk, StaysBoundedAmongProcessesThatEachPutOneEntry) {
  const std::string favourite = noise(kEntryBytes, 1000);
  const Digest favourite_key = key("favourite");
  ASSERT_TRUE(open().put(favourite_key, share(favourite)).ok());
  for (size_t next = 0; next < 160;) {
    std::array<pid_t, 4> writers{};
    for (pid_t& writer : writers) {
      const Digest own = key(next++);
      writer = fork();
      ASSERT_GE(writer, 0);
      if (writer > 0) continue;
      DiskStore store = open();
      const Lookup hit = store.getOne(favourite_key);
      const bool right = hit.ok() && contentsOf(hit) == favourite;
      _exit(right && store.put(own, share(noise(kEntryBytes))).ok() ? 0 : 1);
    }
    for (const pid_t writer : writers) {
      int status = 1;
      waitpid(writer, &status, 0);
      EXPECT_EQ(status, 0);
    }
    ASSERT_LE(bytesOfEntries(), kCapacity);
  }
  EXPECT_GT(bytesOfEntries(), kCapacity * 3 / 4);
  EXPECT_FALSE(fs::exists(pathOf(key(0))));
  EXPECT_TRUE(fs::exists(pathOf(key(159))));
}

TEST_F(Disk, MostPutsDoNotTrim) {
  putEntries(0, 100, 100 * kCapacity);
  fs::remove(folder / "v1/written");
  putEntries(100, 104);
  EXPECT_EQ(bytesOfEntries(), 104 * kEntryBytes);
  putEntries(104, 105);
  EXPECT_EQ(bytesOfEntries(), 60 * kEntryBytes);
}

TEST_F(Disk, StaysBoundedWhenItsTallyIsDamaged) {
  const fs::path tally = folder / "v1/written";
  const std::array<std::function<void()>, 3> harms = {
      [&] { mkfifo(tally.c_str(), 0600); }, [&] { fs::create_directories(tally / "folder"); },
      [&] { fs::create_symlink(scratch.path() / "elsewhere", tally); }};
  size_t next = 1;
  putEntries(0, next);
  for (const auto& harm : harms) {
    fs::remove_all(tally);
    harm();
    putEntries(next, next + 70);
    next += 70;
    EXPECT_LE(bytesOfEntries(), kCapacity);
  }
  EXPECT_FALSE(fs::exists(scratch.path() / "elsewhere"));
}

TEST_F(Disk, ATouchedEntryOutlivesNewerOnes) {
  putEntries(0, 50);
  open().touch(key(0));
  putEntries(50, 100);
  EXPECT_TRUE(fs::exists(pathOf(key(0))));
  EXPECT_FALSE(fs::exists(pathOf(key(1))));
}

TEST_F(Disk, AFloodTakesOnlyItsShareAndWhatIsLongUnused) {
  const auto put = [&](const char* owner, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      ASSERT_TRUE(open().put(ownedBy(owner, key(i)), share(noise(kEntryBytes))).ok());
    }
  };
  const auto held = [&](const char* owner) {
    int count = 0;
    for (size_t i = 0; i < 200; ++i) count += fs::exists(pathOf(ownedBy(owner, key(i)))) ? 1 : 0;
    return count;
  };
  put("", 64);
  put("small", 5);
  put("gone", 1);
  const fs::path unused = pathOf(ownedBy("gone", key(0)));
  fs::last_write_time(unused, fs::last_write_time(unused) - std::chrono::days(15));
  put("flood", 200);
  EXPECT_EQ(held("gone"), 0);
  EXPECT_EQ(held("small"), 5);
  EXPECT_NEAR(held(""), 28, 1);
  EXPECT_NEAR(held("flood"), 30, 3);
}

TEST_F(Disk, TrimsInTheBackgroundAtTheStartAndAfterPuts) {
  putEntries(0, 100, 100 * kCapacity);
  std::atomic<uint64_t> size = 0;
  DiskStore store(folder, kCapacity, DiskStore::Trim::kInBackground,
                  [&](uint64_t bytes) { size = bytes; });
  EXPECT_TRUE(eventually([&] { return size == 60 * kEntryBytes; }));
  for (size_t i = 100; i < 200; ++i) ASSERT_TRUE(store.put(key(i), share(noise(kEntryBytes))).ok());
  EXPECT_TRUE(eventually([&] { return size <= kCapacity && bytesOfEntries() <= kCapacity; }));
}

TEST_F(Disk, DoesNotKeepAnEntryOfMoreThanHalfItsCapacity) {
  EXPECT_TRUE(open().put(key("a"), share(noise((kCapacity / 2) + 1))).ok());
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(Disk, RemovesWhatAKilledWriterLeftLongAgo) {
  putEntries(0, 1);
  const fs::path old = pathOf(key(0)).replace_filename(std::string(kPartialFilePrefix) + "1");
  const fs::path fresh = pathOf(key(0)).replace_filename(std::string(kPartialFilePrefix) + "2");
  for (const fs::path& file : {old, fresh}) ASSERT_TRUE(replaceFile(file, "half", 0600));
  fs::last_write_time(old, fs::last_write_time(old) - std::chrono::hours(1));
  putEntries(1, 6);
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(fresh));
}

TEST_F(Disk, ReportsAFileThatIsTooLargeOrCannotBeRead) {
  putEntries(0, 2);
  fs::resize_file(pathOf(key(0)), 2 * kCapacity);
  fs::remove(pathOf(key(1)));
  fs::create_directory(pathOf(key(1)));
  for (const Lookup& found : open().get(std::array{key(0), key(1)})) {
    EXPECT_TRUE(absl::IsDataLoss(found.status()));
  }
  EXPECT_FALSE(open().remove(std::array{key(1), key(0)}).ok());
  EXPECT_FALSE(fs::exists(pathOf(key(0))));
}

TEST_F(Disk, ReportsAFolderThatCannotBeMade) {
  ASSERT_TRUE(replaceFile(folder, "a file", 0600));
  EXPECT_EQ(open().put(key("a"), share("a")).message(), "cannot write: Not a directory");
  EXPECT_EQ(contentsOf(open().getOne(key("a"))), std::nullopt);
}

}  // namespace
}  // namespace passmill::storage
