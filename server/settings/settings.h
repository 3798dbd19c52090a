#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "compiler/resolve/vendor_files.h"
#include "compiler/worker/sandbox_kind.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill::server {

// The daemon's flags, with defaults filled in and paths made absolute.
struct Settings {
  std::string listen = "127.0.0.1:7455";
  std::string metrics_listen;
  std::filesystem::path log_file;
  // Started by a client for its own user.
  bool is_private = false;
  double idle_exit_seconds = 0;
  double drain_delay_seconds = 0;

  std::filesystem::path token_file;
  std::filesystem::path tls_cert;
  std::filesystem::path tls_key;
  std::filesystem::path tls_ca;

  std::filesystem::path cache_dir;
  uint64_t cache_size = uint64_t{10} << 30;
  uint64_t memory_cache_size = uint64_t{256} << 20;
  double verify_cache = 0;

  // It may hold a password, so no message quotes it.
  std::string shared_cache;
  std::filesystem::path shared_cache_password_file;
  std::filesystem::path shared_cache_secret_file;
  std::filesystem::path shared_cache_ca_file;
  std::filesystem::path shared_cache_cert_file;
  std::filesystem::path shared_cache_key_file;
  double shared_cache_ttl_seconds = 7 * 24 * 3600;
  // 0 for what suits the server.
  double shared_cache_timeout_seconds = 0;

  resolve::GivenFolders vendor_folders;
  std::vector<std::filesystem::path> toolchains;

  worker::SandboxKind sandbox = worker::SandboxKind::kLandlock;
  unsigned workers = 0;
  // For all running jobs together.
  uint64_t memory_budget = 0;
  // The ledger's limit.
  uint64_t request_memory = 0;
  v1::Limits limits;

  [[nodiscard]] bool authenticates() const { return !token_file.empty() || !tls_ca.empty(); }
  // Each holds a thread, queued or merged with another.
  [[nodiscard]] unsigned maxRequests() const { return limits.queue_length() + workers + 1024; }
  // Requests a little over the input limit should get our own refusal, which is clearer than
  // gRPC's.
  [[nodiscard]] uint64_t maxMessageBytes() const {
    return limits.input_bytes() + (uint64_t{8} << 20);
  }
};

// Reads the command line, then PASSMILL_* variables, then the configuration file: the first to give
// a value wins. Returns an exit status instead after --help, --version or a mistake.
std::variant<Settings, int> parseSettings(int argc, const char* const* argv);

}  // namespace passmill::server
