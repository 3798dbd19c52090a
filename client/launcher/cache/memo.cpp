#include "client/launcher/cache/memo.h"

#include <algorithm>

namespace passmill::launcher {
namespace {

// Enough for the branches and the checkouts that share a command.
constexpr int kMaxVariants = 24;
// A hit that had to read more of the system's files than this notes their new stamps.
constexpr int kMaxStaleStamps = 8;

// Two that were made in different times are the same product.
Digest keyOfProduct(Product product) {
  product.clear_seconds();
  const std::string bytes = product.SerializeAsString();
  return makeKey("product", {&bytes, 1});
}

}  // namespace

Digest keyOfFacts(const Facts& facts) {
  std::vector<std::string> fields;
  for (const Fact& fact : facts.facts()) {
    fields.insert(fields.end(), {std::to_string(fact.question()), fact.subject(), fact.answer()});
  }
  return makeKey("facts", fields);
}

absl::StatusOr<Remembered> Memo::find(const Digest& key) const {
  absl::Status miss = absl::NotFoundError("");
  cache::Variants variants;
  if (!own_.get(key, variants)) return miss;
  for (const auto& variant : variants.variants()) {
    Remembered found;
    if (!own_.get(asDigest(variant.facts()), found.facts)) continue;
    int stale = 0;
    auto& facts = *found.facts.mutable_facts();
    const auto broken = std::find_if_not(facts.begin(), facts.end(), [&](Fact& fact) {
      const std::string stamp = fact.stamp();
      const bool holds = inspector_.confirm(fact);
      // Checkouts take turns, so the stamps of their own files would never settle.
      stale += fact.subject().starts_with('/') && fact.stamp() != stamp ? 1 : 0;
      return holds;
    });
    if (broken != facts.end()) {
      if (absl::IsNotFound(miss)) {
        miss = absl::FailedPreconditionError(describeChange(*broken, inspector_.places()));
      }
    } else if (own_.get(asDigest(variant.product()), found.product)) {
      if (stale > kMaxStaleStamps) own_.put(asDigest(variant.facts()), found.facts);
      return found;
    }
  }
  return miss;
}

// Two commands that do this at once may lose one's variant, which is a miss.
void Memo::store(const Digest& key, const Remembered& result) const {
  if (!own_) return;
  cache::Variants after;
  cache::Variants::Variant& newest = *after.add_variants();
  newest.set_facts(std::string(storage::bytesOf(keyOfFacts(result.facts))));
  newest.set_product(std::string(storage::bytesOf(keyOfProduct(result.product))));
  own_.put(asDigest(newest.product()), result.product);
  own_.put(asDigest(newest.facts()), result.facts);
  cache::Variants before;
  own_.get(key, before);
  for (const auto& variant : before.variants()) {
    if (variant.facts() != newest.facts() && after.variants_size() < kMaxVariants) {
      *after.add_variants() = variant;
    }
  }
  own_.put(key, after);
}

}  // namespace passmill::launcher
