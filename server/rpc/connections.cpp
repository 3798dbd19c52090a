#include "server/rpc/connections.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/stat.h>

#include <array>

#include "server/access/peer.h"
#include "support/unique_fd.h"

namespace passmill::server {
namespace {

// "ipv6:%5Bfe80::1%25eth0%5D:80" becomes "fe80::1:80".
std::string nameOfPeer(const std::string& peer) {
  if (peer.starts_with(kDescriptorPrefix)) return peer;
  const size_t host = peer.find(':') + 1;
  const size_t port = peer.rfind(':');
  if (port == std::string::npos || port < host) return "";
  const std::string address =
      absl::StrReplaceAll(peer.substr(host, port - host), {{"%5B", ""}, {"[", ""}, {"]", ""}});
  return address.substr(0, address.find('%')) + peer.substr(port);
}

void lower(std::atomic<uint64_t>& count, uint64_t by) {
  uint64_t old = count;
  while (!count.compare_exchange_weak(old, old - std::min(old, by))) {
  }
}

}  // namespace

Connection::Connection(int fd) : fd_(fd), name_(absl::StrCat(kDescriptorPrefix, fd)) {
  if (struct stat status{}; fstat(fd, &status) == 0) inode_ = status.st_ino;
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* peer = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getpeername(fd, peer, &size) != 0 || address.ss_family == AF_UNIX ||
      getnameinfo(peer, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return;
  }
  const absl::string_view plain = absl::StripPrefix(host.data(), "::ffff:");
  host_ = std::string(plain.substr(0, plain.find('%')));
  name_ = absl::StrCat(host_, ":", port.data());
}

std::optional<std::string> Connection::tenant() const {
  const std::scoped_lock lock(mutex_);
  return tenant_;
}

bool Connection::isAt(int fd) const {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == inode_;
}

bool Connection::isOpen() const { return isAt(fd_); }

void Connection::noteCall(const std::string& tenant) {
  last_used_ = Clock::now();
  const std::scoped_lock lock(mutex_);
  tenant_ = tenant;
}

void Connection::noteRead(uint64_t bytes) {
  likely_bytes_ += bytes;
  most_bytes_ += bytes;
}

void Connection::noteMessage(uint64_t bytes) {
  lower(most_bytes_, bytes);
  // More than the headers, frames and TLS records around it.
  lower(likely_bytes_, bytes + (bytes / 256) + 512);
  last_used_ = Clock::now();
}

void Connection::end() {
  // The number may be another file's at any moment, but not that of this copy.
  const UniqueFd copy(fcntl(fd_, F_DUPFD_CLOEXEC, 0));
  if (!copy || !isAt(copy.get())) return;
  // Closing it then resets it. Otherwise a client that has filled its window would wait minutes for
  // that to open, and gRPC does not end a call that is writing even at its deadline.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(copy.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  shutdown(copy.get(), SHUT_RDWR);
  ended_ = true;
}

void Connections::add(int fd) {
  auto connection = std::make_shared<Connection>(fd);
  const std::scoped_lock lock(mutex_);
  by_name_[connection->name()] = connection;
  by_fd_[fd] = connection;
}

std::shared_ptr<Connection> Connections::lastAt(int fd) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_fd_.find(fd);
  return found == by_fd_.end() ? nullptr : found->second;
}

std::shared_ptr<Connection> Connections::find(const std::string& peer) {
  const std::string name = nameOfPeer(peer);
  const std::scoped_lock lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::vector<uint64_t> Connections::unfinishedMessages(Connection::Count count) {
  std::vector<uint64_t> sizes;
  const std::scoped_lock lock(mutex_);
  for (const auto& [fd, each] : by_fd_) {
    const uint64_t bytes = each->pendingBytes(count);
    if (bytes >= Connection::kSomeBytes && !each->wasEnded() && each->isOpen())
      sizes.push_back(bytes);
  }
  return sizes;
}

size_t Connections::count() {
  const std::scoped_lock lock(mutex_);
  return by_name_.size();
}

std::vector<std::shared_ptr<Connection>> Connections::open() {
  std::vector<std::shared_ptr<Connection>> all;
  std::unique_lock lock(mutex_);
  all.reserve(by_name_.size());
  for (const auto& [name, connection] : by_name_) all.push_back(connection);
  lock.unlock();
  std::erase_if(all, [&](const std::shared_ptr<Connection>& connection) {
    if (connection->isOpen()) return false;
    const std::scoped_lock erasing(mutex_);
    const auto forget = [&](auto& map, const auto& key) {
      const auto found = map.find(key);
      if (found != map.end() && found->second == connection) map.erase(found);
    };
    forget(by_name_, connection->name());
    forget(by_fd_, connection->fd());
    return true;
  });
  return all;
}

}  // namespace passmill::server
