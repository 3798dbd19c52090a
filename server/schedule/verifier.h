#pragma once

#include "server/schedule/result_cache.h"

namespace passmill::server {

// --verify-cache: compares a share of the hits with a recompile.
class Verifier {
 public:
  Verifier(double share, Cache& cache, Metrics& metrics)
      : share_(share), cache_(cache), metrics_(metrics) {}

  // Whether to verify the next hit.
  [[nodiscard]] bool choose() const;

  // Whether the hit is wrong, in which case it is counted, logged and evicted. A recompile that
  // crashed or met a limit proves nothing.
  bool refutes(const storage::Digest& key, const Product& hit, const Product& recompile);

 private:
  const double share_;
  Cache& cache_;
  Metrics& metrics_;
};

}  // namespace passmill::server
