// The jobs that compile a split module: one for each part, and a last one that joins them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "worker/worker.pb.h"

namespace passmill::compiler {

struct SplitRules;

struct PartInput {
  // For traces. Any bytes.
  std::string name;
  std::string module;
  uint64_t likely_work = 0;
};

// `job` is the one that split the module.
worker::Continuation continuationOf(const worker::Job& job, const SplitRules& rules,
                                    std::vector<PartInput> parts);

}  // namespace passmill::compiler
