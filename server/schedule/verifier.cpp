#include "server/schedule/verifier.h"

#include <google/protobuf/util/message_differencer.h>

#include <random>

#include "server/observe/log.h"

namespace passmill::server {
namespace {

// A host acts on the kernels' resources and on the launch plan as it does on the binary, so
// everything counts but the record of how the result came about.
bool sayTheSame(const v1::Result& a, const v1::Result& b) {
  google::protobuf::util::MessageDifferencer differencer;
  for (const int field : {v1::Result::kSecondsFieldNumber, v1::Result::kPassesFieldNumber,
                          v1::Result::kJobsFieldNumber, v1::Result::kDiagnosticsFieldNumber,
                          v1::Result::kPrintedIrFieldNumber, v1::Result::kPtxasLogFieldNumber}) {
    differencer.IgnoreField(v1::Result::descriptor()->FindFieldByNumber(field));
  }
  differencer.IgnoreField(
      v1::Kernel::descriptor()->FindFieldByNumber(v1::Kernel::kCachedFieldNumber));
  return differencer.Compare(a, b);
}

}  // namespace

bool Verifier::choose() const {
  thread_local std::minstd_rand random{std::random_device{}()};
  return std::bernoulli_distribution(share_)(random);
}

bool Verifier::refutes(const storage::Digest& key, const v1::Result& hit,
                       const absl::StatusOr<v1::Result>& recompile) {
  if (!recompile.ok() ||
      (recompile->outcome() != v1::OUTCOME_OK && recompile->outcome() != v1::OUTCOME_ERROR)) {
    return false;
  }
  metrics_.verified_hits.Increment();
  if (sayTheSame(hit, *recompile)) return false;
  metrics_.verify_mismatches.Increment();
  logWarning("cache mismatch", {{"key", storage::toHex(key)}});
  cache_.evict(key).IgnoreError();
  return true;
}

}  // namespace passmill::server
