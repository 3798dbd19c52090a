#include "compiler/resolve/target_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/resolve/vendor_rules.h"
#include "support/text.h"

namespace passmill::resolve {
namespace {

constexpr size_t kMaxExcerptBytes = 80;

// Insertions, deletions, replacements and swaps of neighbours.
size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

bool contains(const google::protobuf::RepeatedPtrField<std::string>& list, std::string_view item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

absl::Status unknownTarget(const std::string& chip, const v1::DescribeResponse& known) {
  std::vector<std::string> names;
  for (const v1::Target& target : known.targets()) {
    names.push_back(target.name());
    names.insert(names.end(), target.aliases().begin(), target.aliases().end());
  }
  std::string meant = chip;
  for (const VendorRules* rules : vendorRules()) {
    if (rules->usualSpelling != nullptr) meant = rules->usualSpelling(meant);
  }
  const std::string hint = suggestion(meant, names);
  return absl::InvalidArgumentError("unknown target '" + excerpt(chip) + "'" +
                                    (hint.empty() ? "; 'passmill targets' lists them" : hint));
}

}  // namespace

std::string excerpt(std::string_view text) {
  return absl::Utf8SafeCEscape(validUtf8(text.substr(0, kMaxExcerptBytes)));
}

std::string suggestion(std::string_view spelling, const std::vector<std::string>& names) {
  if (spelling.size() > kMaxExcerptBytes) return "";
  size_t least = std::max<size_t>(2, spelling.size() / 3);
  std::vector<std::string> nearest;
  for (const std::string& name : names) {
    const size_t distance = editDistance(spelling, name);
    if (distance < least) nearest.clear();
    least = std::min(least, distance);
    if (distance == least) nearest.push_back("'" + name + "'");
  }
  constexpr size_t kMaxSuggestions = 4;
  nearest.resize(std::min(nearest.size(), kMaxSuggestions));
  return nearest.empty() ? "" : "; did you mean " + absl::StrJoin(nearest, " or ") + "?";
}

absl::StatusOr<ResolvedTarget> resolveTarget(std::string_view spelling,
                                             const v1::DescribeResponse& known) {
  const std::vector<std::string> pieces = absl::StrSplit(
      absl::AsciiStrToLower(absl::StripAsciiWhitespace({spelling.data(), spelling.size()})),
      absl::MaxSplits(':', 8));
  const auto target = std::ranges::find_if(known.targets(), [&](const v1::Target& candidate) {
    return candidate.name() == pieces.front() || contains(candidate.aliases(), pieces.front());
  });
  if (target == known.targets().end()) return unknownTarget(pieces.front(), known);

  std::map<std::string, char> settings;
  for (auto piece = pieces.begin() + 1; piece != pieces.end(); ++piece) {
    const std::string feature = piece->substr(0, piece->size() - 1);
    if (!(piece->ends_with('+') || piece->ends_with('-')) ||
        !contains(target->features(), feature)) {
      return absl::InvalidArgumentError(
          "'" + excerpt(*piece) + "' is not a setting of " + target->name() + ", which takes " +
          (target->features().empty()
               ? "none"
               : absl::StrJoin(target->features(), " and ") + ", each with + or - after it"));
    }
    if (settings.try_emplace(feature, piece->back()).first->second != piece->back()) {
      return absl::InvalidArgumentError("the target turns " + feature + " both on and off");
    }
  }
  ResolvedTarget resolved{
      .name = target->name(), .chip = target->name(), .vendor = target->vendor()};
  for (const auto& [feature, sign] : settings) resolved.name.append(":").append(feature) += sign;
  return resolved;
}

}  // namespace passmill::resolve
