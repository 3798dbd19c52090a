#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/access/tenant.h"
#include "storage/digest.h"
#include "worker/worker.pb.h"

namespace passmill::server {

// A job, and how the daemon is to treat it.
struct Task {
  worker::Job job;
  std::shared_ptr<const std::string> input;
  storage::Digest input_hash{};
  // The fingerprint of the toolchain that must compile it.
  std::string toolchain;
  Tenant tenant;
  // As its request has it. A more urgent request may join it later.
  bool interactive = true;
  bool use_cache = true;
  // A hit will be compared with a recompile.
  bool verify = false;
  bool trace = false;
  // The same for all the jobs of one request. A tenant's lanes take turns.
  uint64_t lane = 0;
  // In traces.
  std::string name;

  // Whether it comes from a job that was already admitted.
  [[nodiscard]] bool isContinuation() const {
    return job.kind() == worker::Job::KIND_PART || job.kind() == worker::Job::KIND_LINK;
  }
};

}  // namespace passmill::server
