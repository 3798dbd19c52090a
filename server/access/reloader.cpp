#include "server/access/reloader.h"

#include "server/observe/log.h"
#include "support/repeating.h"

namespace passmill::server {

Reloader::Reloader(Gate& gate, Tls& tls, Metrics& metrics)
    : gate_(gate),
      tls_(tls),
      metrics_(metrics),
      thread_(repeatEvery(std::chrono::milliseconds(500), [this] { reload(); })) {}

void Reloader::reloadNow() {
  reload();
  logInfo("reloaded");
}

void Reloader::reload() {
  const std::scoped_lock lock(mutex_);
  for (const absl::Status& loaded : {gate_.reload(), tls_.reload()}) {
    if (loaded.ok()) continue;
    metrics_.reload_failures.Increment();
    logWarning("reload failed", {{"cause", std::string(loaded.message())}});
  }
}

}  // namespace passmill::server
