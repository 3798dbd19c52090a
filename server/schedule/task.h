#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "server/access/tenant.h"
#include "server/schedule/ledger.h"
#include "storage/digest.h"
#include "worker/worker.pb.h"

namespace passmill::toolchain {
struct Tool;
}  // namespace passmill::toolchain

namespace passmill::server {

struct ToolJob;

// Who wants a job, and on what terms. The steps of the job's continuation inherit this.
struct Origin {
  // The fingerprint of the toolchain that must run it.
  std::string toolchain;
  // What a step's worker::ToolCall runs. The job's options name it, and so its key does.
  std::shared_ptr<const toolchain::Tool> chosen_tool;
  Tenant tenant;
  // Pays for the job's result.
  Account account;
  // As its request has it. A more urgent request may join it later.
  bool interactive = true;
  bool use_cache = true;
  // Whether --verify-cache may choose a hit.
  bool verifiable = true;
  bool trace = false;
  // The same for all the jobs of one request. See RoundRobin.
  uint64_t lane = 0;
  // 0 for a request's own job, 1 for a step of that job's continuation, and so on.
  unsigned depth = 0;
  // The most steps that the job's continuation may have, those of nested ones included.
  uint32_t max_steps = uint32_t{1} << 20;
  // Cache::epoch() when the job was submitted.
  uint64_t cache_epoch = 0;

  [[nodiscard]] bool isStep() const { return depth > 0; }
};

inline uint64_t newLane() {
  static std::atomic<uint64_t> lanes = 0;
  return ++lanes;
}

// A job, and how the daemon is to treat it.
struct Task : Origin {
  worker::Job job;
  // If set, this is what runs, and `job` is empty.
  std::shared_ptr<const ToolJob> tool;
  storage::Bytes input;
  // Null, or more of `job`, serialized: the caller's libraries, which all its targets share.
  storage::Bytes libraries;
  // For those, if they do not carry their own.
  std::shared_ptr<const Charge> charge;
  // Of the input and the libraries. Only the key needs it.
  storage::Digest input_hash{};
  // For the queue's guess at the worker's memory. This suits text.
  uint64_t memory_per_input_byte = 20;
  // In traces.
  std::string name;

  Task() = default;
  explicit Task(Origin origin) : Origin(std::move(origin)) {}
};

}  // namespace passmill::server
