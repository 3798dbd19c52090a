#include "server/observe/usage.h"

#include <algorithm>

namespace passmill::server {
namespace {

void addTo(v1::PassTiming& sum, const v1::PassTiming& row) {
  sum.set_seconds(sum.seconds() + row.seconds());
  sum.set_runs(sum.runs() + std::min(row.runs(), UINT32_MAX - sum.runs()));
}

bool has(const Usage::Passes& passes, const v1::PassTiming& row) {
  const auto stage = passes.find(row.stage());
  return stage != passes.end() && stage->second.contains(row.name());
}

void keepCostliest(google::protobuf::RepeatedPtrField<v1::PassTiming>& rows) {
  constexpr int kListed = 10;
  std::sort(rows.pointer_begin(), rows.pointer_end(),
            [](const auto* a, const auto* b) { return a->seconds() > b->seconds(); });
  if (rows.size() > kListed) rows.DeleteSubrange(kListed, rows.size() - kListed);
}

}  // namespace

void Usage::countResult(const v1::Result& result, Source source) {
  counts_.set_requests(counts_.requests() + 1);
  if (result.outcome() != v1::OUTCOME_OK) counts_.set_failures(counts_.failures() + 1);
  switch (source) {
    case Source::kMemory:
      counts_.set_memory_hits(counts_.memory_hits() + 1);
      break;
    case Source::kDisk:
      counts_.set_disk_hits(counts_.disk_hits() + 1);
      break;
    case Source::kShared:
      counts_.set_shared_hits(counts_.shared_hits() + 1);
      break;
    case Source::kMerged:
      counts_.set_merged(counts_.merged() + 1);
      break;
    case Source::kCompiled:
      counts_.set_misses(counts_.misses() + 1);
      return;
  }
  counts_.set_seconds_saved(counts_.seconds_saved() + result.seconds());
}

void Usage::countRefusal() {
  counts_.set_requests(counts_.requests() + 1);
  counts_.set_failures(counts_.failures() + 1);
}

void Usage::countPart(const v1::Result& part, Source source) {
  if (source == Source::kCompiled) {
    counts_.set_parts_compiled(counts_.parts_compiled() + 1);
    return;
  }
  counts_.set_parts_cached(counts_.parts_cached() + 1);
  counts_.set_seconds_saved(counts_.seconds_saved() + part.seconds());
}

void Usage::countJob(const v1::Result& result) {
  ++jobs_;
  counts_.set_seconds_compiling(counts_.seconds_compiling() + result.seconds());
  for (const v1::PassTiming& row : result.passes()) {
    if (pass_count_ >= kMaxPasses && !has(passes_, row)) continue;
    const auto [pass, is_new] = passes_[row.stage()].try_emplace(row.name());
    pass_count_ += is_new ? 1 : 0;
    pass->second.seconds += row.seconds();
    pass->second.runs += row.runs();
  }
}

v1::GetStatsResponse Usage::stats() const {
  v1::GetStatsResponse stats = counts_;
  stats.set_hits(stats.memory_hits() + stats.disk_hits() + stats.shared_hits());
  auto& costliest = *stats.mutable_costliest_passes();
  for (const auto& [stage, passes] : passes_) {
    for (const auto& [name, time] : passes) {
      v1::PassTiming& row = *costliest.Add();
      row.set_stage(stage);
      row.set_name(name);
      row.set_seconds(time.seconds);
      row.set_runs(static_cast<uint32_t>(std::min<uint64_t>(time.runs, UINT32_MAX)));
    }
  }
  keepCostliest(costliest);
  return stats;
}

double Usage::meanJobSeconds() const {
  return counts_.seconds_compiling() / static_cast<double>(std::max<uint64_t>(jobs_, 1));
}

void addCounts(v1::GetStatsResponse& sum, const v1::GetStatsResponse& other) {
  const uint64_t disk_bytes = std::max(sum.disk_cache_bytes(), other.disk_cache_bytes());
  const google::protobuf::Descriptor& type = *v1::GetStatsResponse::descriptor();
  const google::protobuf::Reflection& fields = *v1::GetStatsResponse::GetReflection();
  for (int i = 0; i < type.field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = type.field(i);
    if (field->type() != google::protobuf::FieldDescriptor::TYPE_UINT64) continue;
    fields.SetUInt64(&sum, field, fields.GetUInt64(sum, field) + fields.GetUInt64(other, field));
  }
  sum.set_disk_cache_bytes(disk_bytes);
  sum.set_seconds_compiling(sum.seconds_compiling() + other.seconds_compiling());
  sum.set_seconds_saved(sum.seconds_saved() + other.seconds_saved());
  sum.set_workers_busy(sum.workers_busy() + other.workers_busy());
  sum.set_workers(std::max(sum.workers(), sum.workers_busy()));

  auto& rows = *sum.mutable_costliest_passes();
  for (const v1::PassTiming& row : other.costliest_passes()) {
    const auto same = std::find_if(rows.begin(), rows.end(), [&](const v1::PassTiming& own) {
      return own.stage() == row.stage() && own.name() == row.name();
    });
    if (same == rows.end()) {
      *rows.Add() = row;
    } else {
      addTo(*same, row);
    }
  }
  keepCostliest(rows);
}

}  // namespace passmill::server
