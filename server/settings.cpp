#include "server/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>
#include <vector>

#include "posix/files.h"
#include "posix/places.h"
#include "server/machine_size.h"

namespace passmill::server {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kGiB = uint64_t{1} << 30;
// A module or an output must fit in a protobuf message, with room to spare.
constexpr uint64_t kMaxMessagePayload = kGiB + (kGiB / 2);
constexpr uint64_t kMemoryForOneWorker = 256 * kMiB;
constexpr double kPrivateIdleSeconds = 600;
constexpr double kYearSeconds = 365.0 * 24 * 3600;

// Takes keys with '_' for '-', and a file as any editor saves it.
class ConfigFormat : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::istringstream clean(plainText(std::string(std::istreambuf_iterator<char>(input), {})));
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
    for (CLI::ConfigItem& item : items) std::ranges::replace(item.name, '_', '-');
    return items;
  }
};

struct LimitFlags {
  uint64_t input_bytes = 512 * kMiB;
  unsigned nesting = 1000;
  uint64_t output_bytes = 512 * kMiB;
  double job_seconds = 600;
  uint64_t job_memory_bytes = 16 * kGiB;
  unsigned queue_length = 2048;
  uint64_t queue_bytes = 2 * kGiB;
};

void addAccessFlags(CLI::App& app, Settings& settings) {
  app.add_option("--token-file", settings.token_file,
                 "Lines of TENANT TOKEN [admin] [namespace=NAME]");
  app.add_option("--tls-cert", settings.tls_cert, "The daemon's certificate chain, as PEM");
  app.add_option("--tls-key", settings.tls_key, "Its private key, as PEM");
  app.add_option("--tls-ca", settings.tls_ca, "Whoever has a certificate from this CA is a tenant");
}

void addSharedCacheFlags(CLI::App& app, Settings& settings) {
  app.add_option("--shared-cache", settings.shared_cache,
                 "redis://[USER[:PASSWORD]@]HOST[:PORT][/DB] (none)");
  app.add_option("--shared-cache-password-file", settings.shared_cache_password_file,
                 "The password for Redis");
  app.add_option("--shared-cache-secret-file", settings.shared_cache_secret_file,
                 "The fleet's secret, which seals the entries");
  app.add_option("--shared-cache-ttl", settings.shared_cache_ttl_seconds,
                 "Seconds after its last use that an entry expires (7 days)")
      ->check(CLI::Range(1, INT_MAX).description(""));
  app.add_option("--shared-cache-timeout", settings.shared_cache_timeout_seconds,
                 "Seconds to wait for Redis, for each MiB of an entry (0.25)")
      ->check(CLI::Range(0.001, 60.0).description(""));
}

void addFlags(CLI::App& app, Settings& settings, LimitFlags& limits) {
  const auto size = [&](const char* name, uint64_t& value, const char* help) {
    return app.add_option(name, value, help)
        ->transform(CLI::AsSizeValue(false).description(""))
        ->type_name("SIZE");
  };
  app.add_option("--listen", settings.listen, "unix:PATH or HOST:PORT (127.0.0.1:7455)");
  app.add_option("--metrics-listen", settings.metrics_listen,
                 "HOST:PORT for the status page, /metrics, /healthz and /readyz (off)");
  app.add_option("--log-file", settings.log_file, "Log to this file, not to standard error");
  app.add_option("--idle-exit", settings.idle_exit_seconds,
                 "Exit after this many seconds without a request (never)")
      ->check(CLI::Range(0.0, kYearSeconds).description(""));
  app.add_option("--drain-delay", settings.drain_delay_seconds,
                 "Seconds between turning unhealthy and refusing requests, when stopping (0)")
      ->check(CLI::Range(0.0, kYearSeconds).description(""));
  app.add_flag("--private", settings.is_private)->group("");
  addAccessFlags(app, settings);
  addSharedCacheFlags(app, settings);

  app.add_option("--cache-dir", settings.cache_dir, "The disk cache (~/.cache/passmill)");
  size("--cache-size", settings.cache_size, "The disk cache's limit; 0 turns it off (10G)");
  size("--memory-cache-size", settings.memory_cache_size, "The memory cache's limit (256M)");
  app.add_option("--verify-cache", settings.verify_cache,
                 "Recompile this share of the hits, from 0 to 1, and count mismatches (0)")
      ->check(CLI::Range(0.0, 1.0).description(""));

  app.add_option("--rocm-device-libs", settings.rocm_device_libs, "The folder of ocml.bc")
      ->check(CLI::ExistingDirectory);
  app.add_option("--cuda-path", settings.cuda_path, "The folder of bin/ptxas and nvvm/libdevice")
      ->check(CLI::ExistingDirectory);

  app.add_option("--workers", settings.workers, "Jobs that run at once (one for each CPU)")
      ->check(CLI::Range(1, 1024).description(""));
  size("--memory-budget", settings.memory_budget,
       "Memory for all running jobs (three quarters of the machine's or the cgroup's)");
  size("--max-job-memory", limits.job_memory_bytes, "Memory for one job (16G, or the budget)");
  app.add_option("--max-job-seconds", limits.job_seconds, "Time for one job (600)")
      ->check(CLI::Range(0.001, kYearSeconds).description(""));
  size("--max-input-size", limits.input_bytes, "A module with its libraries (512M)")
      ->check(CLI::Range(uint64_t{1}, kMaxMessagePayload).description(""));
  size("--max-output-size", limits.output_bytes, "One output (512M)")
      ->check(CLI::Range(uint64_t{1}, kMaxMessagePayload).description(""));
  app.add_option("--max-nesting", limits.nesting, "Depth of brackets in a module's text (1000)");
  app.add_option("--max-queue-length", limits.queue_length, "Jobs that wait for a worker (2048)")
      ->check(CLI::Range(1, 1'000'000).description(""));
  size("--max-queue-bytes", limits.queue_bytes, "Inputs of all unanswered requests (2G)");
}

// The variables as flags, last to first as CLI11 wants them. CLI11's own support for variables
// would let the file win over them.
std::vector<std::string> argumentsFrom(const CLI::App& app, int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  std::ranges::reverse(arguments);
  for (const CLI::Option* option : app.get_options()) {
    const std::string& name = option->get_lnames().front();
    const std::string variable =
        "PASSMILL_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
    const std::string value = environmentVariable(variable.c_str());
    if (!value.empty() && option->get_expected_min() > 0) {
      arguments.insert(arguments.end(), {value, "--" + name});
    }
  }
  return arguments;
}

void fillDefaults(Settings& settings, const LimitFlags& flags) {
  const MachineSize machine = machineSize();
  if (settings.memory_budget == 0) {
    const uint64_t share = machine.memory_bytes / 4 * 3;
    settings.memory_cache_size = std::min(settings.memory_cache_size, machine.memory_bytes / 8);
    settings.memory_budget = share;
  }
  if (settings.workers == 0) {
    settings.workers = static_cast<unsigned>(
        std::clamp<uint64_t>(settings.memory_budget / kMemoryForOneWorker, 1, machine.cpus));
  }
  if (settings.cache_dir.empty()) settings.cache_dir = defaultCacheFolder();
  for (std::filesystem::path* path :
       {&settings.cache_dir, &settings.log_file, &settings.rocm_device_libs, &settings.cuda_path,
        &settings.token_file, &settings.tls_cert, &settings.tls_key, &settings.tls_ca}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  if (settings.is_private) {
    // It inherits its first client's variables, and only its user can reach it.
    settings.metrics_listen.clear();
    settings.token_file = settings.tls_cert = settings.tls_key = settings.tls_ca = "";
    if (settings.idle_exit_seconds == 0) settings.idle_exit_seconds = kPrivateIdleSeconds;
  }

  v1::Limits& limits = settings.limits;
  limits.set_input_bytes(std::min(flags.input_bytes, flags.queue_bytes));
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
  CLI::App app("The passmill daemon: compiles GPU kernels for gRPC clients.", "passmilld");
  app.footer(
      "Each flag is also a key of the configuration file and a variable:\n"
      "--cache-size is cache-size and PASSMILL_CACHE_SIZE.");
  app.option_defaults()->take_last();
  app.set_version_flag("--version", "passmilld " PASSMILL_VERSION);
  app.set_config("--config", "", "A file of 'key = value' lines");
  app.config_formatter(std::make_shared<ConfigFormat>());
  app.allow_config_extras(CLI::config_extras_mode::error);
  addFlags(app, settings, limits);
  try {
    app.parse(argumentsFrom(app, argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  fillDefaults(settings, limits);
  return settings;
}

}  // namespace passmill::server
