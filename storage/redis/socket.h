#pragma once

#include <chrono>
#include <span>

#include "storage/redis/address.h"
#include "storage/tls/client_tls.h"

namespace passmill::storage {

// A blocking TCP connection to Redis, with or without TLS, which Debian's hiredis lacks. Its faults
// are UNAVAILABLE. The process must ignore SIGPIPE.
class RedisSocket {
 public:
  // `timeout` is for each wait, from now on.
  static absl::StatusOr<RedisSocket> connect(const RedisAddress& address,
                                             std::chrono::microseconds timeout);

  // Fails unless the server's certificate is trusted, and is for `host`.
  absl::Status startTls(ClientTls& tls, const std::string& host);
  absl::Status send(std::string_view bytes);
  // How many bytes came: at least one.
  absl::StatusOr<size_t> receive(std::span<char> buffer);

 private:
  explicit RedisSocket(int fd);

  std::unique_ptr<BIO, void (*)(BIO*)> stream_;
};

}  // namespace passmill::storage
