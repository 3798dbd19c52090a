#pragma once

#include <gtest/gtest.h>

#include "storage/redis/redis_store.h"
#include "support/process.h"

namespace passmill::storage {

// A test with a real redis-server of its own, on loopback. Without that program the test is
// skipped, or fails in CI.
class WithRedis : public testing::Test {
 protected:
  // A busy test machine must not pass for a slow Redis.
  static constexpr std::chrono::seconds kPatience{30};
  static constexpr std::chrono::seconds kTtl{1000};

  void SetUp() override { startRedis(); }
  void TearDown() override { killRedis(); }

  void startRedis();
  void killRedis();
  void freezeRedis() const;

  [[nodiscard]] const RedisAddress& address() const { return address_; }
  // To them, an entry that starts with "foreign" is another fleet's.
  [[nodiscard]] Connect connector(std::chrono::microseconds timeout = kPatience) const;
  [[nodiscard]] std::unique_ptr<Connection> connect() const;
  // The strings in the reply.
  [[nodiscard]] std::vector<std::string> ask(const RedisClient::Command& command) const;
  void tell(const RedisClient::Command& command) const { (void)ask(command); }

 private:
  RedisAddress address_;
  Process server_;
};

}  // namespace passmill::storage
