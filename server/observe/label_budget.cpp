#include "server/observe/label_budget.h"

#include <algorithm>
#include <utility>

namespace passmill::server {

bool LabelBudget::hasRoomFor(const std::string& tenant) const {
  const auto own =
      std::ranges::count_if(series_, [&](const auto& one) { return one.second.tenant == tenant; });
  return series_.size() < kInAll && std::cmp_less(own, kPerTenant);
}

bool LabelBudget::admit(const std::string& tenant, const prometheus::Labels& labels,
                        Clock::time_point now) {
  if (const auto known = series_.find(labels); known != series_.end()) {
    known->second.used = now;
    return true;
  }
  if (remove_ && !hasRoomFor(tenant)) {
    removeIf([&](const prometheus::Labels& one) { return now - series_.at(one).used >= kIdle; });
  }
  if (!hasRoomFor(tenant)) return false;
  series_.emplace(labels, Series{.tenant = tenant, .used = now});
  return true;
}

void LabelBudget::removeIf(const std::function<bool(const prometheus::Labels&)>& is_over) {
  std::erase_if(series_, [&](const auto& one) {
    const bool over = is_over(one.first);
    if (over) remove_(one.first);
    return over;
  });
}

}  // namespace passmill::server
