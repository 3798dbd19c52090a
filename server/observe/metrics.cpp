#include "server/observe/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "support/results.h"

namespace passmill::server {
namespace {

using prometheus::Registry;

auto& counters(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

auto& gauges(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

auto& histograms(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

prometheus::Histogram::BucketBoundaries secondsBuckets() {
  return {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
          0.25,   0.5,     1,      2.5,   5,      10,    30,   60,    300};
}

uint64_t whole(double value) { return static_cast<uint64_t>(value); }

}  // namespace

std::string refusalName(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return "invalid";
  if (absl::IsResourceExhausted(status)) return "overloaded";
  if (absl::IsFailedPrecondition(status)) return "toolchain";
  if (absl::IsPermissionDenied(status)) return "denied";
  if (absl::IsOutOfRange(status)) return "limit";
  return absl::IsCancelled(status) ? "cancelled" : "unavailable";
}

Metrics::Metrics()
    : queue_depth(gauges(registry_, "passmill_queue_depth", "Jobs waiting for a worker.").Add({})),
      queue_wait(histograms(registry_, "passmill_queue_wait_seconds", "Time from queue to worker.")
                     .Add({}, secondsBuckets())),
      workers(gauges(registry_, "passmill_workers", "Jobs that can run at once.").Add({})),
      workers_busy(gauges(registry_, "passmill_workers_busy", "Jobs running.").Add({})),
      received_bytes(
          counters(registry_, "passmill_received_bytes_total", "Modules and libraries.").Add({})),
      sent_bytes(counters(registry_, "passmill_sent_bytes_total", "Outputs.").Add({})),
      cache_faults(counters(registry_, "passmill_cache_faults_total",
                            "Cache entries that were corrupt or could not be written.")
                       .Add({})),
      verified_hits(counters(registry_, "passmill_cache_verified_total",
                             "Hits that were recompiled and compared.")
                        .Add({})),
      verify_mismatches(counters(registry_, "passmill_cache_mismatches_total",
                                 "Hits that differed from a recompile.")
                            .Add({})),
      reload_failures(counters(registry_, "passmill_reload_failures_total",
                               "Changes to the tokens or the certificates that were not taken.")
                          .Add({})),
      request_memory(gauges(registry_, "passmill_request_memory_bytes",
                            "Inputs, parts, results and unread replies.")
                         .Add({})),
      request_memory_limit(
          gauges(registry_, "passmill_request_memory_limit_bytes", "The limit of --request-memory.")
              .Add({})),
      connections(
          gauges(registry_, "passmill_connections", "Connections to the gRPC port.").Add({})),
      clients_cut_off(counters(registry_, "passmill_clients_cut_off_total",
                               "Calls and connections that were ended to make room for others.")),
      cache_bytes_(gauges(registry_, "passmill_cache_bytes", "Size of each cache tier.")),
      memory_cache_bytes(cache_bytes_.Add({{"tier", "memory"}})),
      disk_cache_bytes(cache_bytes_.Add({{"tier", "disk"}})),
      toolchains_(gauges(registry_, "passmill_toolchain_info", "The toolchain's fingerprint.")),
      requests_(counters(registry_, "passmill_requests_total", "Requests, one for each target.")),
      pass_seconds_(counters(registry_, "passmill_pass_seconds_total", "Worker time by pass.")),
      stage_seconds_(counters(registry_, "passmill_stage_seconds_total", "Worker time by stage.")),
      saved_seconds_(counters(registry_, "passmill_saved_seconds_total",
                              "Worker time that hits and merges did not spend again.")
                         .Add({})),
      compile_seconds_(
          counters(registry_, "passmill_compile_seconds_total", "Worker time.").Add({})) {
  Counters& hits = counters(registry_, "passmill_cache_hits_total", "Hits by cache tier.");
  lookups_ = {
      &hits.Add({{"tier", "memory"}}), &hits.Add({{"tier", "disk"}}),
      &hits.Add({{"tier", "shared"}}),
      &counters(registry_, "passmill_merged_total", "Requests that joined another.").Add({}),
      &counters(registry_, "passmill_cache_misses_total", "Requests that compiled.").Add({})};
  // A rate needs the zero before the first.
  for (const char* outcome : {"invalid", "overloaded", "cancelled", "unavailable",
                              "unauthenticated", "denied", "toolchain"}) {
    requests_.Add({{"target", "none"}, {"outcome", outcome}});
  }
  Counters& parts = counters(registry_, "passmill_parts_total", "Parts of split modules.");
  auto& latency = histograms(registry_, "passmill_request_seconds", "Time from request to reply.");
  for (const size_t cached : {0, 1}) {
    const prometheus::Labels labels = {{"cached", cached != 0 ? "true" : "false"}};
    parts_.at(cached) = &parts.Add(labels);
    latency_.at(cached) = &latency.Add(labels, secondsBuckets());
  }
  Counters& restarts =
      counters(registry_, "passmill_worker_restarts_total", "Worker processes replaced.");
  constexpr std::array kReasons = {"crash",  "killed",    "backend_error", "timeout",
                                   "memory", "cancelled", "toolchain"};
  std::ranges::transform(kReasons, restarts_.begin(),
                         [&](const char* reason) { return &restarts.Add({{"reason", reason}}); });
}

template <class Count>
void Metrics::use(const std::string& space, const Count& count) {
  const std::scoped_lock lock(mutex_);
  count(everyone_);
  if (!space.empty()) count(by_space_[space]);
}

void Metrics::countResult(const std::string& space, const std::string& chip,
                          const v1::Result& result, Source source) {
  requests_.Add({{"target", chip}, {"outcome", enumWord(v1::Outcome_Name(result.outcome()))}})
      .Increment();
  lookups_.at(static_cast<size_t>(source))->Increment();
  if (source != Source::kCompiled) saved_seconds_.Increment(result.seconds());
  use(space, [&](Usage& usage) { usage.countResult(result, source); });
}

void Metrics::countRefusal(const std::string& space, const std::string& outcome) {
  requests_.Add({{"target", "none"}, {"outcome", outcome}}).Increment();
  use(space, [](Usage& usage) { usage.countRefusal(); });
}

void Metrics::countLatency(bool cached, double seconds) {
  latency_.at(cached ? 1 : 0)->Observe(seconds);
}

void Metrics::countPart(const std::string& space, const v1::Result& part, Source source) {
  const bool cached = source != Source::kCompiled;
  parts_.at(cached ? 1 : 0)->Increment();
  if (cached) saved_seconds_.Increment(part.seconds());
  use(space, [&](Usage& usage) { usage.countPart(part, source); });
}

void Metrics::countJob(const std::string& space, const v1::Result& result) {
  use(space, [&](Usage& usage) { usage.countJob(result); });
  compile_seconds_.Increment(result.seconds());
}

void Metrics::countRestart(Restart reason) {
  restarts_.at(static_cast<size_t>(reason))->Increment();
}

void Metrics::setToolchain(const std::string& fingerprint) {
  const std::scoped_lock lock(mutex_);
  if (toolchain_ != nullptr) toolchains_.Remove(toolchain_);
  toolchain_ = &toolchains_.Add({{"toolchain", fingerprint}});
  toolchain_->Set(1);
}

v1::GetStatsResponse Metrics::stats() {
  const std::scoped_lock lock(mutex_);
  return withDaemonsState(everyone_.stats());
}

v1::GetStatsResponse Metrics::statsOf(const std::string& space) {
  const std::scoped_lock lock(mutex_);
  return withDaemonsState(by_space_[space].stats());
}

double Metrics::meanJobSeconds() {
  const std::scoped_lock lock(mutex_);
  return everyone_.meanJobSeconds();
}

v1::GetStatsResponse Metrics::withDaemonsState(v1::GetStatsResponse stats) const {
  stats.set_queued(whole(queue_depth.Value()));
  stats.set_workers(whole(workers.Value()));
  stats.set_workers_busy(whole(workers_busy.Value()));
  for (const prometheus::Counter* restarts : restarts_) {
    stats.set_worker_restarts(stats.worker_restarts() + whole(restarts->Value()));
  }
  stats.set_memory_cache_bytes(whole(memory_cache_bytes.Value()));
  stats.set_disk_cache_bytes(whole(disk_cache_bytes.Value()));
  stats.set_cache_faults(whole(cache_faults.Value()));
  stats.set_verified_hits(whole(verified_hits.Value()));
  stats.set_verify_mismatches(whole(verify_mismatches.Value()));
  stats.set_uptime_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count());
  return stats;
}

// A job has hundreds of passes, so their counters catch up only when they are read.
void Metrics::updatePassCounters() {
  const auto raise = [](prometheus::Counter& counter, double total) {
    counter.Increment(std::max(total - counter.Value(), 0.0));
  };
  const std::scoped_lock lock(mutex_);
  for (const auto& [stage, passes] : everyone_.passes()) {
    double stage_total = 0;
    for (const auto& [name, time] : passes) {
      raise(pass_seconds_.Add({{"stage", stage}, {"pass", name}}), time.seconds);
      stage_total += time.seconds;
    }
    raise(stage_seconds_.Add({{"stage", stage}}), stage_total);
  }
}

std::string Metrics::expose() {
  updatePassCounters();
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace passmill::server
