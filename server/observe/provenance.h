// A result's provenance is the record of how it came about: times, traces, diagnostics, logs, and
// which kernels were cached. It may differ between two runs of one job. The rest may not.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>

#include "cache/entry.pb.h"

namespace passmill::server {

v1::Result withoutProvenance(v1::Result result);

// Adds the provenance of several jobs to the result that they made together.
class ProvenanceSum {
 public:
  explicit ProvenanceSum(v1::Result& whole);

  // Its seconds, timing rows and traces.
  void addTimes(const cache::Entry& job);
  // Its diagnostics and logs.
  void addMessages(const v1::Result& job);

 private:
  v1::Result& whole_;
  // By stage and name, which point into the rows.
  absl::flat_hash_map<std::pair<absl::string_view, absl::string_view>, v1::PassTiming*> rows_;
  // Serialized. Parts that have a copy of one function say the same about it.
  absl::flat_hash_set<std::string> diagnostics_;
  // Kept between jobs, so that parsing their rows allocates nothing.
  v1::Result parsed_;
};

}  // namespace passmill::server
