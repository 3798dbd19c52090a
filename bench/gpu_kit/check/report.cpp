#include "bench/gpu_kit/check/report.h"

#include <algorithm>
#include <cstdio>

namespace gpu_kit {
namespace {

// Rows stay in the order of their first mention.
template <class Row>
Row& rowNamed(std::vector<Row>& rows, const std::string& name) {
  const auto found = std::ranges::find(rows, name, &Row::name);
  Row& row = found != rows.end() ? *found : rows.emplace_back();
  row.name = name;
  return row;
}

}  // namespace

void Report::expect(const std::string& group) { ++rowNamed(groups_, group).expected; }

void Report::add(const std::string& group, const std::string& name, const std::string& failure) {
  Group& row = rowNamed(groups_, group);
  ++runs_;
  ++row.runs;
  ++(failure.empty() ? row.right : failures_);
  if (!failure.empty())
    std::printf("  FAILED %s (%s): %s\n", name.c_str(), group.c_str(), failure.c_str());
  if (row.runs == row.expected)
    std::printf("  %-24s %3d of %3d right\n", group.c_str(), row.right, row.runs);
}

void Report::addTime(const std::string& name, const std::string& by, double bytes, double seconds) {
  Times& row = rowNamed(times_, name);
  if (by == "copy") {
    row.copy_rate = bytes / seconds;
    return;
  }
  row.bytes = bytes;
  row.seconds[by] = seconds;
}

void Report::printTimes() const {
  if (times_.empty()) return;
  std::printf("\n  %-24s %12s %8s %12s %8s %15s %17s\n", "Median of a call", "passmill, us", "GB/s",
              "CUB, us", "GB/s", "passmill / CUB", "Of a copy's GB/s");
  for (const Times& row : times_) {
    std::printf("  %-24s", row.name.c_str());
    for (const char* by : {"passmill", "CUB"}) {
      if (const auto found = row.seconds.find(by); found != row.seconds.end()) {
        std::printf(" %12.1f %8.1f", found->second * 1e6, row.bytes / found->second / 1e9);
      } else {
        std::printf(" %12s %8s", "-", "-");
      }
    }
    if (row.seconds.size() == 2)
      std::printf(" %15.2f", row.seconds.at("passmill") / row.seconds.at("CUB"));
    if (row.copy_rate > 0 && row.seconds.contains("passmill")) {
      std::printf(" %*.0f%%", row.seconds.size() == 2 ? 16 : 32,
                  100 * row.bytes / row.seconds.at("passmill") / row.copy_rate);
    }
    std::printf("\n");
  }
}

}  // namespace gpu_kit
