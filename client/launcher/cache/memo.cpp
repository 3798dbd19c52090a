#include "client/launcher/cache/memo.h"

#include <algorithm>

namespace passmill::launcher {
namespace {

// Enough for the branches and the checkouts that share a command.
constexpr int kMaxVariants = 24;
// A hit that had to read more of the system's files than this notes their new stamps.
constexpr int kMaxStaleStamps = 8;

Digest asDigest(const std::string& bytes) {
  Digest digest{};
  bytes.copy(digest.data(), digest.size());
  return digest;
}

// Stamps differ between machines, and change nothing.
Digest keyOf(const Facts& facts) {
  std::vector<std::string> fields;
  for (const Fact& fact : facts.facts()) {
    fields.insert(fields.end(), {std::to_string(fact.question()), fact.subject(), fact.answer()});
  }
  return makeKey("facts", fields);
}

// Two commands that do this at once may lose one's variant, which is a miss.
void addVariant(Shelf shelf, const Digest& key, const cache::Variants::Variant& newest,
                const Remembered& result) {
  shelf.put(asDigest(newest.product()), result.product);
  shelf.put(asDigest(newest.facts()), result.facts);
  cache::Variants before;
  cache::Variants after;
  *after.add_variants() = newest;
  if (!shelf.get(key, before)) before.Clear();
  for (const auto& variant : before.variants()) {
    if (variant.facts() != newest.facts() && after.variants_size() < kMaxVariants) {
      *after.add_variants() = variant;
    }
  }
  shelf.put(key, after);
}

}  // namespace

absl::StatusOr<Remembered> Memo::findOn(Shelf shelf, const Digest& key, bool refresh) const {
  absl::Status miss = absl::NotFoundError("");
  cache::Variants variants;
  if (!shelf.get(key, variants)) return miss;
  for (const auto& variant : variants.variants()) {
    Remembered found;
    if (!shelf.get(asDigest(variant.facts()), found.facts)) continue;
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
    } else if (shelf.get(asDigest(variant.product()), found.product)) {
      if (refresh && stale > kMaxStaleStamps) shelf.put(asDigest(variant.facts()), found.facts);
      return found;
    }
  }
  return miss;
}

absl::StatusOr<Remembered> Memo::find(const Digest& key) const {
  return findOn(own_, key, /*refresh=*/true);
}

absl::StatusOr<Remembered> Memo::findPublished(const Digest& key, Shelf published) const {
  absl::StatusOr<Remembered> found = findOn(published, key, /*refresh=*/false);
  if (found.ok()) store(key, *found);
  return found;
}

void Memo::store(const Digest& key, const Remembered& result, Shelf published) const {
  cache::Variants::Variant variant;
  const std::string product = result.product.SerializeAsString();
  variant.set_facts(std::string(storage::bytesOf(keyOf(result.facts))));
  variant.set_product(std::string(storage::bytesOf(makeKey("product", {&product, 1}))));
  for (const Shelf shelf : {own_, published}) {
    if (shelf) addVariant(shelf, key, variant, result);
  }
}

}  // namespace passmill::launcher
