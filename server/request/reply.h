#pragma once

#include <string>
#include <vector>

#include "compiler/resolve/request.h"
#include "server/schedule/flight.h"

namespace passmill::server {

// The answer to a compile request.
//
// Parsing and serializing a result's few hundred timing rows would be most of the cost of a hit, so
// they stay serialized from the cache to the wire.
class Reply {
 public:
  // Where a result came from, for the metrics.
  struct Lookup {
    std::string chip;
    Source source;
  };

  // `toolchain` is the fingerprint.
  Reply(std::string toolchain, bool trace) : toolchain_(std::move(toolchain)), trace_(trace) {}

  // The next target's result.
  void add(const resolve::TargetJob& target, const Claim& claim, cache::Entry entry);
  // In place of those: one failure for all the request's targets, before any was looked up.
  Reply failed(const v1::CompileRequest& request, const cache::Entry& failure) &&;

  // Its results lack their timing rows.
  [[nodiscard]] const v1::CompileResponse& summary() const { return response_; }
  // By result. Empty if it failed.
  [[nodiscard]] const std::vector<Lookup>& lookups() const { return lookups_; }

  void dropTimings() { passes_.assign(passes_.size(), {}); }

  v1::CompileResponse unpacked() &&;
  // A message that serializes to the same response as that, and is good for nothing else.
  [[nodiscard]] v1::CompileResponse forTheWire() const;

 private:
  std::string toolchain_;
  bool trace_;
  v1::CompileResponse response_;
  // By result, each as in cache::Entry.
  std::vector<std::string> passes_;
  std::vector<Lookup> lookups_;
};

}  // namespace passmill::server
