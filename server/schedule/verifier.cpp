#include "server/schedule/verifier.h"

#include <google/protobuf/util/message_differencer.h>

#include <random>

#include "server/observe/log.h"
#include "server/observe/provenance.h"

namespace passmill::server {

bool Verifier::choose() const {
  thread_local std::minstd_rand random{std::random_device{}()};
  return std::bernoulli_distribution(share_)(random);
}

bool Verifier::refutes(const storage::Digest& key, const v1::Result& hit,
                       const v1::Result& recompile) {
  if (recompile.outcome() != v1::OUTCOME_OK && recompile.outcome() != v1::OUTCOME_ERROR) {
    return false;
  }
  metrics_.verified_hits.Increment();
  // A host acts on the kernels' resources and on the launch plan as it does on the binary.
  if (google::protobuf::util::MessageDifferencer::Equals(withoutProvenance(hit),
                                                         withoutProvenance(recompile))) {
    return false;
  }
  metrics_.verify_mismatches.Increment();
  logWarning("cache mismatch", {{"key", storage::toHex(key)}});
  cache_.discard(key);
  return true;
}

}  // namespace passmill::server
