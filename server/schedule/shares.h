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
    const uint64_t own = of(tenant);
    return total_ + more <= limit || own + more <= limit / (held_.size() + (own == 0 ? 1 : 0));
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

  [[nodiscard]] uint64_t of(const std::string& tenant) const {
    const auto found = held_.find(tenant);
    return found == held_.end() ? 0 : found->second;
  }

  [[nodiscard]] uint64_t total() const { return total_; }

 private:
  absl::flat_hash_map<std::string, uint64_t> held_;
  uint64_t total_ = 0;
};

}  // namespace passmill::server
