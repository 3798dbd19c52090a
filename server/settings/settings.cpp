#include "server/settings/settings.h"

#include <algorithm>
#include <climits>
#include <vector>

#include "compiler/resolve/limits.h"
#include "server/settings/memory_plan.h"
#include "server/settings/sources.h"
#include "support/places.h"

namespace passmill::server {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kGiB = uint64_t{1} << 30;
// A module or an output must fit in a protobuf message, with room to spare.
constexpr uint64_t kMaxMessagePayload = kGiB + (kGiB / 2);
constexpr double kPrivateIdleSeconds = 600;
constexpr double kYearSeconds = 365.0 * 24 * 3600;

struct LimitFlags {
  uint64_t input_bytes = 512 * kMiB;
  unsigned nesting = resolve::kDefaultNesting;
  uint64_t output_bytes = resolve::kDefaultOutputBytes;
  double job_seconds = 600;
  uint64_t job_memory_bytes = 16 * kGiB;
  unsigned queue_length = 2048;
  uint64_t queue_bytes = 2 * kGiB;
};

std::vector<Flag> serviceFlags(Settings& settings) {
  return {
      textFlag("listen", settings.listen, "unix:PATH or HOST:PORT (127.0.0.1:7455)"),
      textFlag("metrics-listen", settings.metrics_listen,
               "HOST:PORT for the status page, /metrics, /healthz and /readyz (off)"),
      pathFlag("log-file", settings.log_file, "Log to this file, not to standard error"),
      secondsFlag("idle-exit", settings.idle_exit_seconds, 0, kYearSeconds,
                  "Exit after this many seconds without a request (never)"),
      secondsFlag("drain-delay", settings.drain_delay_seconds, 0, kYearSeconds,
                  "Seconds between turning unhealthy and refusing requests, when stopping (0)"),

      pathFlag("token-file", settings.token_file,
               "Lines of TENANT TOKEN [admin] [publish] [namespace=NAME]"),
      pathFlag("tls-cert", settings.tls_cert, "The daemon's certificate chain, as PEM"),
      pathFlag("tls-key", settings.tls_key, "Its private key, as PEM"),
      pathFlag("tls-ca", settings.tls_ca, "Whoever has a certificate from this CA is a tenant"),

      textFlag("shared-cache", settings.shared_cache,
               "redis[s]://[USER[:PASSWORD]@]HOST[:PORT][/DB], s3://BUCKET[/PREFIX], or one of "
               "each with a comma between (none)"),
      pathFlag("shared-cache-password-file", settings.shared_cache_password_file,
               "The password for Redis"),
      pathFlag("shared-cache-secret-file", settings.shared_cache_secret_file,
               "The fleet's secret, which seals the entries"),
      pathFlag("shared-cache-ca-file", settings.shared_cache_ca_file,
               "Who signs Redis's certificate, as PEM (the system's CAs)"),
      pathFlag("shared-cache-cert-file", settings.shared_cache_cert_file,
               "A certificate chain to show to Redis, as PEM"),
      pathFlag("shared-cache-key-file", settings.shared_cache_key_file, "Its private key, as PEM"),
      wholeSecondsFlag("shared-cache-ttl", settings.shared_cache_ttl_seconds, 1, INT_MAX,
                       "Seconds after its last use that an entry expires (7 days)"),
      secondsFlag("shared-cache-timeout", settings.shared_cache_timeout_seconds, 0.001, 60,
                  "Seconds to wait for each MiB of an entry (0.25 for Redis, 2 for S3)"),

      pathFlag("cache-dir", settings.cache_dir, "The disk cache (~/.cache/passmill)"),
      sizeFlag("cache-size", settings.cache_size, 0, UINT64_MAX,
               "The disk cache's limit; 0 turns it off (10G)"),
      sizeFlag("memory-cache-size", settings.memory_cache_size, 0, UINT64_MAX,
               "The memory cache's limit (256M)"),
      shareFlag("verify-cache", settings.verify_cache,
                "Recompile this share of the hits, from 0 to 1, and count mismatches (0)"),
  };
}

std::vector<Flag> limitFlags(Settings& settings, LimitFlags& limits) {
  return {
      countFlag("workers", settings.workers, 1, 1024, "Jobs that run at once (one for each CPU)"),
      sizeFlag("memory-budget", settings.memory_budget, 0, UINT64_MAX,
               "Memory for all running jobs (about two thirds of the machine's or the cgroup's)"),
      sizeFlag("request-memory", settings.request_memory, 32 * kMiB, uint64_t{1} << 50,
               "Memory for the inputs, parts, results and unread replies of all requests (a third "
               "of the budget)"),
      sizeFlag("max-job-memory", limits.job_memory_bytes, 0, UINT64_MAX,
               "Memory for one job (16G, or the budget)"),
      secondsFlag("max-job-seconds", limits.job_seconds, 0.001, kYearSeconds,
                  "Time for one job (600)"),
      sizeFlag("max-input-size", limits.input_bytes, 1, kMaxMessagePayload,
               "A module with its libraries (512M)"),
      sizeFlag("max-output-size", limits.output_bytes, 1, kMaxMessagePayload, "One output (512M)"),
      countFlag("max-nesting", limits.nesting, 0, UINT_MAX,
                "Depth of brackets in a module's text (1000)"),
      countFlag("max-queue-length", limits.queue_length, 1, 1'000'000,
                "Jobs that wait for a worker (2048)"),
      sizeFlag("max-queue-bytes", limits.queue_bytes, 0, UINT64_MAX,
               "Inputs of all unanswered requests (2G)"),
  };
}

Flag sandboxFlag(worker::SandboxKind& value) {
  return {"sandbox", "KIND",
          "What confines the jobs: landlock, namespaces for a host without Landlock, or container "
          "where that is a sandbox and serves one cache namespace (landlock)",
          [&value](const std::string& text) {
            const std::optional<worker::SandboxKind> kind = worker::sandboxNamed(text);
            if (!kind) {
              return absl::InvalidArgumentError("takes landlock, namespaces or container, not '" +
                                                text + "'");
            }
            value = *kind;
            return absl::OkStatus();
          }};
}

// In the order of --help.
std::vector<Flag> flagsOf(Settings& settings, LimitFlags& limits) {
  std::vector<Flag> flags = serviceFlags(settings);
  for (const resolve::VendorRules* vendor : resolve::vendorRules()) {
    if (vendor->installation == nullptr) continue;
    const std::string name(vendor->installation->flag);
    flags.push_back(existingFolderFlag(name, settings.vendor_folders[name],
                                       std::string(vendor->installation->help)));
  }
  flags.push_back(folderListFlag(
      "toolchain", settings.toolchains,
      "The root of a CUDA, ROCm or LLVM installation whose tools run builds' steps; repeatable"));
  flags.push_back(sandboxFlag(settings.sandbox));
  std::ranges::move(limitFlags(settings, limits), std::back_inserter(flags));
  return flags;
}

void fillDefaults(Settings& settings, const LimitFlags& flags) {
  planMemory(settings, machineSize());
  if (settings.cache_dir.empty()) settings.cache_dir = defaultCacheFolder();
  // Those that were installed with the daemon, as in the container image.
  std::error_code none;
  for (const auto& root :
       std::filesystem::directory_iterator(resolve::ownFolder("toolchains"), none)) {
    if (root.is_directory(none)) settings.toolchains.push_back(root);
  }
  if (settings.is_private) {
    // Its user's shell may have the variables of a fleet, but only that user can reach it.
    settings.metrics_listen.clear();
    settings.toolchains.clear();
    settings.token_file = settings.tls_cert = settings.tls_key = settings.tls_ca = "";
    if (settings.idle_exit_seconds == 0) settings.idle_exit_seconds = kPrivateIdleSeconds;
  }

  v1::Limits& limits = settings.limits;
  limits.set_input_bytes(
      std::min({flags.input_bytes, flags.queue_bytes, settings.request_memory / 3}));
  limits.set_nesting(flags.nesting);
  limits.set_output_bytes(flags.output_bytes);
  limits.set_job_seconds(flags.job_seconds);
  limits.set_job_memory_bytes(std::min(flags.job_memory_bytes, settings.memory_budget));
  limits.set_queue_length(flags.queue_length);
  limits.set_queue_bytes(flags.queue_bytes);
}

}  // namespace

std::variant<Settings, int> parseSettings(int argc, const char* const* argv) {
  Settings settings;
  LimitFlags limits;
  if (const auto status = readFlags(flagsOf(settings, limits), settings.is_private, argc, argv)) {
    return *status;
  }
  fillDefaults(settings, limits);
  return settings;
}

}  // namespace passmill::server
