#pragma once

#include <mutex>
#include <thread>

#include "server/access/gate.h"
#include "server/access/tls.h"

namespace passmill::server {

// Reads the tokens and the certificates again twice a second, and reports what is wrong with them.
// It has a thread of its own, so that a token can be revoked while the daemon drains.
class Reloader {
 public:
  Reloader(Gate& gate, Tls& tls, Metrics& metrics);

  // The same at once, with a line in the log.
  void reloadNow();

 private:
  void reload();

  Gate& gate_;
  Tls& tls_;
  Metrics& metrics_;
  std::mutex mutex_;
  std::jthread thread_;
};

}  // namespace passmill::server
