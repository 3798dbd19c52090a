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

  void countResult(const v1::Result& result, Source source);
  void countRefusal();
  void countPart(const v1::Result& part, Source source);
  void countJob(const v1::Result& result);

  [[nodiscard]] v1::GetStatsResponse stats() const;
  [[nodiscard]] double meanJobSeconds() const;

 private:
  v1::GetStatsResponse counts_;
  uint64_t jobs_ = 0;
  // By stage and name.
  absl::flat_hash_map<std::pair<std::string, std::string>, v1::PassTiming> passes_;
};

// Adds what another daemon on the same cache folder has counted.
void addCounts(v1::GetStatsResponse& sum, const v1::GetStatsResponse& other);

}  // namespace passmill::server
