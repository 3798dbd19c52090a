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

  // The next target's result. It fails as the account does.
  absl::Status add(const resolve::TargetJob& target, const Claim& claim, Product product,
                   const Account& account);
  // In place of those: one failure for all the request's targets.
  Reply failed(const v1::CompileRequest& request, const Product& failure) &&;

  // Its results lack their timing rows and their outputs.
  [[nodiscard]] const v1::CompileResponse& summary() const { return response_; }
  // By result.
  [[nodiscard]] const std::vector<storage::Bytes>& outputs() const { return outputs_; }
  // By result. Empty if it failed.
  [[nodiscard]] const std::vector<Lookup>& lookups() const { return lookups_; }

  void dropTimings() { passes_.assign(passes_.size(), {}); }

  v1::CompileResponse takeAllButOutputs();
  // The serialized response, in pieces.
  std::vector<storage::Bytes> forTheWire() &&;

 private:
  std::string toolchain_;
  bool trace_;
  v1::CompileResponse response_;
  // By result, each as in cache::Entry.
  std::vector<std::string> passes_;
  std::vector<storage::Bytes> outputs_;
  std::vector<Charge> charges_;
  std::vector<Lookup> lookups_;
};

}  // namespace passmill::server
