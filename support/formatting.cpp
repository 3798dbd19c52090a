#include "support/formatting.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "passmill/v1/compiler.pb.h"

namespace passmill {
namespace {

std::string formatted(const char* format, double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), format, value);
  return text.data();
}

}  // namespace

std::string formatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return formatted("%.4g ", value) + kUnits.at(unit);
}

std::string formatSeconds(double seconds) {
  if (seconds < 1) return formatted("%.2f ms", seconds * 1000);
  if (seconds < 120) return formatted("%.2f s", seconds);
  return seconds < 7200 ? formatted("%.1f min", seconds / 60) : formatted("%.1f h", seconds / 3600);
}

std::string formatHitRate(const v1::GetStatsResponse& stats) {
  const uint64_t spared = stats.hits() + stats.merged();
  const uint64_t lookups = std::max<uint64_t>(spared + stats.misses(), 1);
  return formatted("%.1f%%", 100 * static_cast<double>(spared) / static_cast<double>(lookups));
}

}  // namespace passmill
