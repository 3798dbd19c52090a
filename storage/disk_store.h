// Entries in a folder that any number of processes share, without a lock or an index:
//
//   FOLDER/v1/XX/KEY    an entry. KEY is in hexadecimal, and XX is its start
//   FOLDER/v1/written   the tally
//
// An entry is written under another name and then renamed, and its file's time is its last use. A
// trim lists the entries, and removes some until 1/16 of the capacity is free: first those that
// have not been used for two weeks, and then by the rule in owner.h.
//
// The tally says when the next trim is due, even if no writer lives for more than one entry. Each
// writer appends a byte to it for each 4 KiB that it stored, so only its size means anything. The
// writer that takes it past 1/16 of the capacity removes it, and trims.
//
// Any file, or the whole folder, may be damaged or deleted at any moment.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "storage/store.h"

namespace passmill::storage {

class DiskStore final : public Store {
 public:
  enum class Trim : uint8_t {
    // For a short-lived process: opening the store touches no file and starts no thread.
    kInPut,
    // For a daemon: a thread trims at the start and whenever it is due, so that no put waits.
    kInBackground,
  };

  // The size that is observed is that at this store's last trim, and what it has put since.
  DiskStore(
      const std::filesystem::path& folder, uint64_t capacity, Trim when,
      SizeObserver on_size = [](uint64_t) {});

  std::vector<Lookup> get(std::span<const Digest> keys) override;
  // An entry of more than half the capacity is not kept.
  absl::Status put(const Digest& key, Bytes bytes) override;
  absl::Status remove(std::span<const Digest> keys) override;
  // Leaves files that are not entries alone.
  absl::Status clear() override;

  // Notes a use that another store served.
  void touch(const Digest& key) const;

  // FOLDER/v1.
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  // The file of an entry, if there is one.
  [[nodiscard]] std::string pathOf(const Digest& key) const;

 private:
  [[nodiscard]] Lookup read(const Digest& key) const;
  [[nodiscard]] bool removeFile(const Digest& key) const;
  // Returns whether a trim is due.
  bool countWritten(uint64_t bytes);
  // Returns what remains.
  uint64_t trim(uint64_t down_to);
  void trimWhenDue(const std::stop_token& stop);

  const std::filesystem::path root_;
  const uint64_t capacity_;
  // What may be written between two trims.
  const uint64_t headroom_;
  const SizeObserver on_size_;

  std::mutex trim_mutex_;
  std::mutex mutex_;
  uint64_t trimmed_size_ = 0;
  uint64_t put_since_trim_ = 0;
  bool trim_due_ = false;
  std::condition_variable_any trim_became_due_;
  std::jthread trimmer_;
};

}  // namespace passmill::storage
