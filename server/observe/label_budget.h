// Bounds the series of a metric whose labels come from clients. A series counts against the tenant
// that first named it, and each tenant has a share of its own. So a tenant that makes up labels
// only spoils its own counts.
#pragma once

#include <prometheus/labels.h>

#include <chrono>
#include <functional>
#include <map>
#include <string>

namespace passmill::server {

// For one thread at a time.
class LabelBudget {
 public:
  using Clock = std::chrono::steady_clock;
  using Remove = std::function<void(const prometheus::Labels&)>;

  static constexpr size_t kPerTenant = 64;
  static constexpr size_t kInAll = 1024;
  // When room is needed, a series that nobody has used for so long goes.
  static constexpr Clock::duration kIdle = std::chrono::hours(1);

  // `remove` takes a series out of its metric. Without it, none ever goes.
  explicit LabelBudget(Remove remove = nullptr) : remove_(std::move(remove)) {}

  // Whether this series may be counted.
  bool admit(const std::string& tenant, const prometheus::Labels& labels,
             Clock::time_point now = Clock::now());
  void removeIf(const std::function<bool(const prometheus::Labels&)>& is_over);

 private:
  struct Series {
    std::string tenant;
    Clock::time_point used;
  };

  [[nodiscard]] bool hasRoomFor(const std::string& tenant) const;

  const Remove remove_;
  std::map<prometheus::Labels, Series> series_;
};

}  // namespace passmill::server
