// What a worker is doing, in a page that it shares with the daemon. The page outlives the worker,
// so the daemon can name the pass and the function after any kind of death.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace passmill::worker {

// A worker's exit status when someone killed the tool that it was running.
inline constexpr int kExitKilledFromOutside = 75;

// A reader may see a mix of two values, but never reads past the end.
template <size_t Capacity>
class SharedText {
 public:
  void set(std::string_view text) {
    const size_t size = std::min(text.size(), Capacity - 1);
    std::copy_n(text.begin(), size, bytes_.begin());
    bytes_[size] = '\0';
  }
  [[nodiscard]] std::string get() const {
    const std::array<char, Capacity> copy = bytes_;
    return {copy.data(), strnlen(copy.data(), Capacity)};
  }

 private:
  std::array<char, Capacity> bytes_{};
};

struct Breadcrumb {
  SharedText<16> stage;
  SharedText<96> pass;
  SharedText<1024> function;
  // The tool that the worker is waiting for, whose memory counts as the job's. 0 if none.
  std::atomic<int> child_pid{0};

  // Such as "in pass 'sroa' (optimize) on function 'saxpy'". Empty between jobs.
  [[nodiscard]] std::string describe() const {
    const std::string pass_name = pass.get();
    if (pass_name.empty()) return {};
    const std::string function_name = function.get();
    return "in pass '" + pass_name + "' (" + stage.get() + ")" +
           (function_name.empty() ? "" : " on function '" + function_name + "'");
  }
};

}  // namespace passmill::worker
