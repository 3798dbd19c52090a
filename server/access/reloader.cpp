#include "server/access/reloader.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "server/observe/log.h"

namespace passmill::server {

Reloader::Reloader(Gate& gate, Tls& tls, Metrics& metrics)
    : thread_([&](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        while (!stopped.wait_for(lock, stop, std::chrono::milliseconds(500),
                                 [&] { return stop.stop_requested(); })) {
          for (const absl::Status& loaded : {gate.reload(), tls.reload()}) {
            if (loaded.ok()) continue;
            metrics.reload_failures.Increment();
            logWarning("reload failed", {{"cause", std::string(loaded.message())}});
          }
        }
      }) {}

}  // namespace passmill::server
