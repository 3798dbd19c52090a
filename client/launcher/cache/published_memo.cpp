#include "client/launcher/cache/published_memo.h"

#include <array>
#include <map>

namespace passmill::launcher {
namespace {

// Only a branch that includes other files has another questionnaire.
constexpr int kMaxOlderQuestionnaires = 63;

Digest keyOfQuestionnaires(const Digest& key) {
  return makeKey("questionnaires", std::array{std::string(storage::bytesOf(key))});
}

Digest keyOfAnswered(const Digest& key, const Facts& facts) {
  return makeKey("answered", std::array{std::string(storage::bytesOf(key)),
                                        std::string(storage::bytesOf(keyOfFacts(facts)))});
}

// Questionnaires have most questions in common, and each is answered once.
class Respondent {
 public:
  explicit Respondent(Inspector& inspector) : inspector_(inspector) {}

  void fillIn(Facts& questionnaire) {
    std::vector<Fact*> unanswered;
    std::vector<const Fact*> answers;
    for (const Fact& fact : questionnaire.facts()) {
      const auto [known, first] = answered_.try_emplace({fact.question(), fact.subject()}, fact);
      if (first) unanswered.push_back(&known->second);
      answers.push_back(&known->second);
    }
    inspector_.answerAll(unanswered);
    for (size_t i = 0; Fact& fact : *questionnaire.mutable_facts()) fact = *answers[i++];
  }

 private:
  Inspector& inspector_;
  std::map<std::pair<int, std::string>, Fact> answered_;
};

}  // namespace

std::optional<Remembered> PublishedMemo::find(const Digest& key) const {
  cache::Questionnaires list;
  if (!shelf_.get(keyOfQuestionnaires(key), list)) return std::nullopt;
  Respondent respondent(inspector_);
  Remembered found{.facts = std::move(*list.mutable_newest()), .product = {}};
  respondent.fillIn(found.facts);
  if (shelf_.get(keyOfAnswered(key, found.facts), found.product)) return found;

  std::vector<Digest> keys;
  for (const std::string& older : list.older()) keys.push_back(asDigest(older));
  std::vector<Facts> candidates;
  std::vector<Digest> products;
  for (const std::optional<std::string>& payload : shelf_.getAll(keys)) {
    Facts facts;
    if (!payload || !facts.ParseFromString(*payload)) continue;
    respondent.fillIn(facts);
    products.push_back(keyOfAnswered(key, facts));
    candidates.push_back(std::move(facts));
  }
  for (size_t i = 0; const std::optional<std::string>& payload : shelf_.getAll(products)) {
    found.facts = std::move(candidates[i++]);
    if (!payload || !found.product.ParseFromString(*payload)) continue;
    // So a branch that is built often, as the main one is, never drops off the list.
    if (isWritable()) makeNewest(key, found.facts);
    return found;
  }
  return std::nullopt;
}

void PublishedMemo::put(const Digest& key, const Product& product) const {
  if (isWritable()) shelf_.put(key, product);
}

void PublishedMemo::store(const Digest& key, const Remembered& result) const {
  if (!isWritable()) return;
  shelf_.put(keyOfAnswered(key, result.facts), result.product);
  makeNewest(key, result.facts);
}

// Of two new questionnaires within a few milliseconds, one may be lost. Its next build adds it
// again.
void PublishedMemo::makeNewest(const Digest& key, const Facts& facts) const {
  cache::Questionnaires before;
  const absl::Status read = shelf_.read(keyOfQuestionnaires(key), before);
  // A list that could not be read must not be replaced.
  if (!read.ok() && !absl::IsNotFound(read)) return;
  cache::Questionnaires after;
  *after.mutable_newest() = facts;
  for (Fact& fact : *after.mutable_newest()->mutable_facts()) {
    fact.clear_answer();
    fact.clear_stamp();
  }
  const Digest newest = keyOfFacts(after.newest());
  if (const Digest last = keyOfFacts(before.newest()); before.has_newest() && last != newest) {
    shelf_.put(last, before.newest());
    after.add_older(std::string(storage::bytesOf(last)));
  }
  for (const std::string& older : before.older()) {
    if (asDigest(older) != newest && after.older_size() < kMaxOlderQuestionnaires) {
      after.add_older(older);
    }
  }
  shelf_.put(keyOfQuestionnaires(key), after);
}

}  // namespace passmill::launcher
