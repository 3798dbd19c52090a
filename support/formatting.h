// Quantities as a person reads them.
#pragma once

#include <cstdint>
#include <string>

namespace passmill {

namespace v1 {
class GetStatsResponse;
}  // namespace v1

// Such as "512 B" or "1.5 MiB".
std::string formatBytes(uint64_t bytes);

// Such as "12.30 ms".
std::string formatSeconds(double seconds);

// The share of results that took no compile of their own, such as "97.5%".
std::string formatHitRate(const v1::GetStatsResponse& stats);

}  // namespace passmill
