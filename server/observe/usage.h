#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::server {

// Where a result came from.
enum class Source : uint8_t { kMemory, kDisk, kShared, kMerged, kCompiled };

// What one namespace, or everyone, has asked for and cost. Not for several threads at once.
class Usage {
 public:
  // LLVM has a few hundred passes. Only a worker gone wrong could name more than this.
  static constexpr size_t kMaxPasses = 2000;

  struct Time {
    double seconds = 0;
    uint64_t runs = 0;
  };
  // By stage, and then by name.
  using Passes = absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, Time>>;

  void countResult(const v1::Result& result, Source source);
  void countRefusal();
  void countPart(const v1::Result& part, Source source);
  void countJob(const v1::Result& result);

  [[nodiscard]] v1::GetStatsResponse stats() const;
  [[nodiscard]] double meanJobSeconds() const;
  [[nodiscard]] const Passes& passes() const { return passes_; }

 private:
  v1::GetStatsResponse counts_;
  uint64_t jobs_ = 0;
  Passes passes_;
  size_t pass_count_ = 0;
};

// Adds what another daemon on the same cache folder has counted.
void addCounts(v1::GetStatsResponse& sum, const v1::GetStatsResponse& other);

}  // namespace passmill::server
