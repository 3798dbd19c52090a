#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "server/observe/metrics.h"
#include "storage/digest.h"

namespace passmill::server {

// Bytes by key, one file each, at FOLDER/v1/XX/KEY.
//
// The files are all the state: a file's time is its last use, and there is no index. So the folder
// may be shared with other daemons, or deleted, at any moment. Every fault is a miss.
class DiskCache {
 public:
  DiskCache(const std::filesystem::path& folder, uint64_t capacity, Metrics& metrics);

  std::optional<std::string> find(const storage::Digest& key);
  // Notes a use that another tier served.
  void touch(const storage::Digest& key);
  void store(const storage::Digest& key, std::string_view payload);
  bool erase(const storage::Digest& key);
  // False if some entry could not be removed.
  bool clear();

 private:
  [[nodiscard]] std::filesystem::path pathOf(const storage::Digest& key) const;
  void fault(std::string_view what);
  void trimWhenNeeded(const std::stop_token& stop);
  // Returns what remains.
  uint64_t trim(uint64_t down_to);

  const std::filesystem::path root_;
  const uint64_t capacity_;
  Metrics& metrics_;

  std::mutex mutex_;
  std::condition_variable_any written_;
  // The size at the last scan, and what this daemon has written since.
  uint64_t scanned_bytes_ = 0;
  uint64_t new_bytes_ = 0;
  std::chrono::steady_clock::time_point next_warning_;
  std::mutex scan_mutex_;
  std::jthread trimmer_;
};

}  // namespace passmill::server
