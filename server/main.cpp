// passmilld: the daemon.
#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <iostream>

#include "server/access/reloader.h"
#include "server/access/tls.h"
#include "server/lifecycle/drain.h"
#include "server/lifecycle/readiness.h"
#include "server/observe/log.h"
#include "server/observe/metrics_server.h"
#include "server/rpc/admin_service.h"
#include "server/rpc/build_service.h"
#include "server/rpc/compiler_service.h"
#include "server/rpc/listener.h"
#include "server/settings/memory_plan.h"
#include "server/workers/worker_pool.h"

namespace passmill::server {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr const char* kWorkerReplaced =
    "passmill-worker was removed, or replaced by one that this daemon cannot run";

void prepareProcess() {
  Signals::block();
  // A closed log or a limit on file size must not end the daemon. Ignoring SIGCHLD, as a parent may
  // have, would lose the workers' exit status.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);

  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  // Without these, glibc keeps the memory of large modules, once for each thread that saw one.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_ARENA_MAX, 4);
  // Enough stays that the next megabyte, or the next chunk of a stream, needs no fresh pages.
  mallopt(M_TRIM_THRESHOLD, 6 << 20);
  // Debian builds Abseil with this on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

// glibc keeps the memory that a large request has freed. Having it look for some is too slow to do
// after every small one.
void returnFreeMemory(const Metrics& metrics, uint64_t resident_at_start) {
  constexpr uint64_t kSlackBytes = uint64_t{16} << 20;
  const auto cached = static_cast<uint64_t>(metrics.memory_cache_bytes.Value());
  if (residentBytesOf(getpid()) > resident_at_start + cached + kSlackBytes) malloc_trim(0);
}

// Returns why.
const char* waitForEnd(Signals& signals, const Settings& settings, Admission& admission,
                       const Listener& listener, const Siblings& siblings, const Metrics& metrics,
                       const std::optional<Readiness>& readiness) {
  constexpr double kCrowdedIdleSeconds = 2;
  constexpr auto kTick = std::chrono::milliseconds(500);
  const uint64_t resident_at_start = residentBytesOf(getpid());
  for (signals.wait(kTick); !signals.stopping(); signals.wait(kTick)) {
    if (readiness && readiness->needsRestart()) return kWorkerReplaced;
    const double idle = Seconds(admission.idleTime()).count();
    if (settings.idle_exit_seconds > 0 && idle > settings.idle_exit_seconds) return "idle";
    if (settings.is_private && !listener.reachable()) return "its socket is gone";
    if (idle > kCrowdedIdleSeconds && siblings.crowdOut()) return "idle, among many";
    if (idle < 2) returnFreeMemory(metrics, resident_at_start);
  }
  return "signal";
}

absl::Status serve(const Settings& settings) {
  if (absl::Status safe = Listener::checkSettings(settings); !safe.ok()) return safe;
  // Never undone: after a large reply, shutting the library down waits 10 seconds for a poller.
  grpc_init();
  Metrics metrics;
  Gate gate(settings, metrics);
  Tls tls(settings);
  for (const absl::Status& loaded : {gate.reload(), tls.reload()}) {
    if (!loaded.ok()) return loaded;
  }
  Reloader reloader(gate, tls, metrics);
  Signals signals(reloader);
  auto shared = SharedCache::open(settings, metrics);
  if (!shared.ok()) return shared.status();
  ToolRegistry tools(settings.toolchains);
  if (absl::Status found = tools.load(); !found.ok()) return found;
  Nursery nursery(settings, metrics);
  // A private daemon that only runs a build's tools never needs a worker.
  if (!settings.is_private) {
    if (absl::Status ready = nursery.toolchain().status(); !ready.ok()) return ready;
  }
  Cache cache(settings, *std::move(shared), metrics);
  JobQueue queue(settings.limits.queue_length(), settings.memory_budget, metrics);
  Dispatcher dispatcher(cache, settings.verify_cache, queue, metrics);
  const WorkerPool pool(settings, queue, nursery, metrics);
  const auto ledger = std::make_shared<Ledger>(settings.request_memory);
  Admission admission(settings.maxRequests(), settings.limits.queue_bytes(), *ledger);
  PtxasCatalog ptxas(settings, tools);
  RequestHandler handler(settings, admission, nursery, ptxas, dispatcher, metrics);
  const Siblings siblings(settings);
  const Doorway doorway(gate, handler);
  CompilerService compiler(doorway, gate, handler, nursery, tools, ptxas, siblings, metrics);
  BuildMetrics build_metrics(metrics);
  ToolHandler tool_handler(settings, admission, nursery, tools, dispatcher, build_metrics);
  Published published(settings, admission, cache, build_metrics);
  BuildService build(doorway, tool_handler, published, build_metrics);
  AdminService admin(doorway, cache, siblings);
  Connections connections;
  Calls calls(connections, *ledger, settings.maxMessageBytes());
  Watchdog watchdog(settings, connections, calls, *ledger, metrics);

  std::atomic<bool> listening = false;
  std::atomic<bool> has_workers = true;
  absl::StatusOr<std::unique_ptr<MetricsServer>> http = nullptr;
  if (!settings.metrics_listen.empty()) {
    http = MetricsServer::start(settings.metrics_listen, metrics,
                                [&] { return listening && has_workers; });
  }
  if (!http.ok()) return http.status();
  const auto listener = Listener::start(settings, tls.credentials(gate.doorman()),
                                        {&compiler, &build, &admin}, connections, watchdog);
  if (!listener.ok()) return listener.status();
  listening = true;
  // Nothing probes a private daemon, or would restart it.
  std::optional<Readiness> readiness;
  if (!settings.is_private) {
    readiness.emplace(nursery, [&](bool ready) {
      has_workers = ready;
      (*listener)->setServing(ready);
    });
  }
  // A private daemon should not hold on to the folder that its first client ran in.
  std::error_code stays;
  if (settings.is_private) std::filesystem::current_path("/", stays);
  if (const uint64_t memory = machineSize().memory_bytes; worstCaseMemory(settings) > memory) {
    logWarning("the limits allow more memory than there is",
               {{"memory", static_cast<int64_t>(memory)}});
  }
  logInfo("listening", {{"address", (*listener)->address()},
                        {"metrics_port", int64_t{*http ? (*http)->port() : 0}},
                        {"version", PASSMILL_VERSION},
                        {"pid", int64_t{getpid()}},
                        {"workers", int64_t{settings.workers}},
                        {"memory_budget", static_cast<int64_t>(settings.memory_budget)},
                        {"request_memory", static_cast<int64_t>(settings.request_memory)},
                        {"worst_case_memory", static_cast<int64_t>(worstCaseMemory(settings))},
                        {"cache_dir", settings.cache_dir.native()}});

  siblings.removeOldFiles();
  const char* reason =
      waitForEnd(signals, settings, admission, **listener, siblings, metrics, readiness);
  listening = false;
  (*listener)->withdraw();
  logInfo("draining", {{"reason", reason}});
  drain(settings, metrics, admission, calls, signals);
  (*listener)->shutDown();
  return reason == kWorkerReplaced ? absl::UnavailableError(reason) : absl::OkStatus();
}

int run(int argc, char** argv) {
  const std::variant<Settings, int> parsed = parseSettings(argc, argv);
  if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;
  const auto& settings = std::get<Settings>(parsed);
  // It serves shells with any mask, and its files are for its user alone.
  if (settings.is_private) umask(077);
  prepareProcess();
  absl::Status status = startLogging(settings.log_file);
  if (status.ok()) status = serve(settings);
  if (status.ok()) logInfo("stopped");
  stopLogging();
  if (status.ok()) return 0;
  std::cerr << "passmilld: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace
}  // namespace passmill::server

int main(int argc, char** argv) {
  try {
    return passmill::server::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "passmilld: " << error.what() << '\n';
    return 1;
  }
}
