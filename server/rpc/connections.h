#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace passmill::server {

// A connection to the gRPC port. gRPC owns its descriptor, and does not say when it closes that, so
// the connection is also known by its inode. Any thread may call it.
class Connection {
 public:
  using Clock = std::chrono::steady_clock;
  // gRPC does not say which of the bytes that it has read it still holds. The likely count leaves
  // out headers and lost messages by a guess, which a client can cheat. The most leaves out whole
  // messages alone, so it grows with the connection's age.
  enum class Count : uint8_t { kLikely, kMost };
  // Less than this may be pings and headers.
  static constexpr uint64_t kSomeBytes = uint64_t{64} << 10;

  explicit Connection(int fd);

  [[nodiscard]] int fd() const { return fd_; }
  // As in Connections::find.
  [[nodiscard]] const std::string& name() const { return name_; }
  // Its client's address without the port. Empty on a Unix socket.
  [[nodiscard]] const std::string& host() const { return host_; }
  // Nothing until a call has passed the gate. Until then it is a stranger's.
  [[nodiscard]] std::optional<std::string> tenant() const;
  // When it was accepted, or last had a tenant's call or message.
  [[nodiscard]] Clock::time_point lastUsed() const { return last_used_; }
  // How much has been read from it that is not yet a whole message.
  [[nodiscard]] uint64_t pendingBytes(Count count = Count::kLikely) const {
    return count == Count::kLikely ? likely_bytes_ : most_bytes_;
  }
  [[nodiscard]] bool isOpen() const;
  [[nodiscard]] bool wasEnded() const { return ended_; }

  void noteCall(const std::string& tenant);
  void noteRead(uint64_t bytes);
  void noteMessage(uint64_t bytes);
  // A call has ended while it was being read, and gRPC has dropped what it had.
  void noteLostMessage() { likely_bytes_ = 0; }
  // gRPC then sees the end of the stream, fails the calls, and closes it.
  void end();

 private:
  [[nodiscard]] bool isAt(int fd) const;

  const int fd_;
  ino_t inode_ = 0;
  std::string host_;
  std::string name_;
  mutable std::mutex mutex_;
  std::optional<std::string> tenant_;
  std::atomic<Clock::time_point> last_used_ = Clock::now();
  std::atomic<uint64_t> likely_bytes_ = 0;
  std::atomic<uint64_t> most_bytes_ = 0;
  std::atomic<bool> ended_ = false;
};

class Connections {
 public:
  void add(int fd);
  // By what gRPC calls a call's peer. Null if it is unknown.
  std::shared_ptr<Connection> find(const std::string& peer);
  // The last to have had that descriptor, which may be another file's by now. Or null.
  std::shared_ptr<Connection> lastAt(int fd);
  // The pending bytes of each open one that has kSomeBytes or more.
  std::vector<uint64_t> unfinishedMessages(Connection::Count count);
  // Some of these may have been closed.
  size_t count();
  // Forgets the closed ones, which takes a system call for each.
  std::vector<std::shared_ptr<Connection>> open();

 private:
  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Connection>> by_name_;
  absl::flat_hash_map<int, std::shared_ptr<Connection>> by_fd_;
};

}  // namespace passmill::server
