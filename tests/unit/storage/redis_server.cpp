#include "tests/unit/storage/redis_server.h"

#include <netinet/in.h>

#include <csignal>

#include "support/unique_fd.h"
#include "tests/unit/storage/entries.h"

namespace passmill::storage {
namespace {

int freePort() {
  const UniqueFd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  EXPECT_EQ(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  return ntohs(address.sin_port);
}

bool always() { return true; }

std::shared_ptr<RedisServer> serverAt(const RedisAddress& address,
                                      std::chrono::microseconds timeout) {
  auto server = std::make_shared<RedisServer>();
  server->address = address;
  server->timeout = timeout;
  return server;
}

}  // namespace

void WithRedis::startRedis() {
  // hiredis writes to sockets that a test has had closed.
  std::signal(SIGPIPE, SIG_IGN);
  if (address_.host.empty()) {
    address_.host = "127.0.0.1";
    address_.port = freePort();
    // With a password of its own, a test cannot reach another's server that took the port first.
    address_.password = "password of " + std::to_string(getpid());
  }
  server_ =
      Process::start({.arguments = {"redis-server", "--bind", address_.host, "--port",
                                    std::to_string(address_.port), "--requirepass",
                                    address_.password, "--save", "", "--logfile", "/dev/null"},
                      .search_path = true});
  if (!server_) {
    ASSERT_EQ(std::getenv("CI"), nullptr) << "redis-server is missing";
    GTEST_SKIP() << "redis-server is missing";
  }
  ASSERT_TRUE(eventually([&] { return connect()->ping().ok(); }));
}

void WithRedis::killRedis() { server_ = Process(); }

void WithRedis::freezeRedis() const { server_.kill(SIGSTOP); }

Connect WithRedis::connector(std::chrono::microseconds timeout) const {
  return [server = serverAt(address_, timeout)](KeepGoing keep_going) {
    return std::make_unique<RedisStore>(
        server, kTtl, [](std::string_view start) { return !start.starts_with("foreign"); },
        std::move(keep_going));
  };
}

std::unique_ptr<Connection> WithRedis::connect() const { return connector()(always); }

std::vector<std::string> WithRedis::ask(const RedisClient::Command& command) const {
  return RedisClient(serverAt(address_, kPatience), always).run(command).value();
}

}  // namespace passmill::storage
