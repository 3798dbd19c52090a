#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>

namespace passmill::server {

// How much of something limited each tenant holds.
class Shares {
 public:
  // One tenant may fill the limit, but cannot thereby lock another out of an equal share. With n
  // tenants the total can so reach 1 + 1/2 + ... + 1/n times the limit.
  [[nodiscard]] bool allows(const std::string& tenant, uint64_t more, uint64_t limit) const {
    const auto found = held_.find(tenant);
    const bool is_new = found == held_.end();
    return total_ + more <= limit ||
           (is_new ? 0 : found->second) + more <= limit / (held_.size() + (is_new ? 1 : 0));
  }

  void take(const std::string& tenant, uint64_t amount) {
    if (amount > 0) held_[tenant] += amount;
    total_ += amount;
  }

  void giveBack(const std::string& tenant, uint64_t amount) {
    held_[tenant] -= amount;
    if (held_[tenant] == 0) held_.erase(tenant);
    total_ -= amount;
  }

  [[nodiscard]] uint64_t total() const { return total_; }

 private:
  absl::flat_hash_map<std::string, uint64_t> held_;
  uint64_t total_ = 0;
};

}  // namespace passmill::server
