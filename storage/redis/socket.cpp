#include "storage/redis/socket.h"

#include <absl/strings/str_cat.h>
#include <arpa/inet.h>
#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "support/files.h"

namespace passmill::storage {
namespace {

void forgetErrors() {
  ERR_clear_error();
  errno = 0;
}

std::string causeOfFailure() {
  if (errno == EAGAIN) return "no answer in time";
  if (const char* reason = ERR_reason_error_string(ERR_peek_error())) return reason;
  return errno != 0 ? lastError() : "the server closed the connection";
}

bool isIpAddress(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

}  // namespace

RedisSocket::RedisSocket(int fd) : stream_(BIO_new_socket(fd, BIO_CLOSE), BIO_free_all) {}

absl::StatusOr<RedisSocket> RedisSocket::connect(const RedisAddress& address,
                                                 std::chrono::microseconds timeout) {
  const timeval limit{.tv_sec = timeout.count() / 1'000'000,
                      .tv_usec = timeout.count() % 1'000'000};
  std::unique_ptr<redisContext, decltype(&redisFree)> context(
      redisConnectWithTimeout(address.host.c_str(), address.port, limit), redisFree);
  if (!context || context->err != 0 || redisSetTimeout(context.get(), limit) != REDIS_OK) {
    return absl::UnavailableError(context ? context->errstr : "out of memory");
  }
  return RedisSocket(redisFreeKeepFd(context.release()));
}

absl::Status RedisSocket::startTls(ClientTls& tls, const std::string& host) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  if (!context) return absl::UnavailableError("out of memory");
  if (const absl::Status status = tls.configure(*context); !status.ok()) {
    return absl::UnavailableError(status.message());
  }
  // A goodbye could wait for a server that has frozen.
  SSL_CTX_set_quiet_shutdown(context.get(), 1);
  BIO* filter = BIO_new_ssl(context.get(), /*client=*/1);
  if (filter == nullptr) return absl::UnavailableError("out of memory");
  stream_.reset(BIO_push(filter, stream_.release()));
  SSL* session = nullptr;
  BIO_get_ssl(filter, &session);
  if (!isIpAddress(host)) SSL_set_tlsext_host_name(session, host.c_str());
  forgetErrors();
  if (SSL_set1_host(session, host.c_str()) == 1 && BIO_do_handshake(filter) == 1) {
    return absl::OkStatus();
  }
  const long verdict = SSL_get_verify_result(session);
  return absl::UnavailableError(
      verdict == X509_V_OK ? "the TLS handshake failed: " + causeOfFailure()
                           : absl::StrCat("the server's certificate is not accepted for ", host,
                                          ": ", X509_verify_cert_error_string(verdict)));
}

absl::Status RedisSocket::send(std::string_view bytes) {
  for (size_t sent = 0; !bytes.empty(); bytes.remove_prefix(sent)) {
    forgetErrors();
    if (BIO_write_ex(stream_.get(), bytes.data(), bytes.size(), &sent) != 1 && errno != EINTR) {
      return absl::UnavailableError(causeOfFailure());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> RedisSocket::receive(std::span<char> buffer) {
  do {
    forgetErrors();
    size_t received = 0;
    if (BIO_read_ex(stream_.get(), buffer.data(), buffer.size(), &received) == 1) return received;
  } while (errno == EINTR);
  return absl::UnavailableError(causeOfFailure());
}

}  // namespace passmill::storage
