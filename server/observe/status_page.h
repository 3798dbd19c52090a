#pragma once

#include <prometheus/metric_family.h>

#include <span>
#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::server {

// HTML without scripts. Anyone may read it, so it is made from the statistics and the metrics
// alone.
std::string statusPage(const v1::GetStatsResponse& stats,
                       std::span<const prometheus::MetricFamily> metrics, bool ready);

}  // namespace passmill::server
