#include "server/schedule/dispatcher.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "server/schedule/job_key.h"
#include "server/schedule/parts.h"

namespace passmill::server {

// A module between its split and its result. Only the module's flight holds claims on the parts,
// so they are cancelled with it.
struct Dispatcher::Split {
  std::weak_ptr<Flight> flight;
  // Without its input.
  Task task;
  v1::Result whole;
  std::atomic<size_t> unfinished = 0;

  [[nodiscard]] Task continuation(worker::Job::Kind kind, std::string name,
                                  std::string input) const {
    Task next = task;
    next.job.set_kind(kind);
    // If a module with a pipeline was split, the pipeline was for its MLIR.
    next.job.mutable_options()->clear_passes();
    // They are folded in, so only the parts that they changed have new keys.
    next.job.mutable_options()->clear_specializations();
    if (kind == worker::Job::KIND_PART && task.job.options().emit() == v1::EMIT_BINARY) {
      // Only the link runs ptxas.
      next.job.mutable_options()->clear_ptxas_options();
      next.job.mutable_options()->clear_keep_ptx();
    }
    next.name = std::move(name);
    next.input_hash = storage::hashFields({input});
    next.input = std::make_shared<const std::string>(std::move(input));
    return next;
  }
};

namespace {

void unpackPasses(cache::Entry& entry) {
  entry.mutable_result()->MergeFromString(entry.passes());
  entry.clear_passes();
}

// Borrows what it can of `result`, whose output may be large.
void store(Cache& cache, const storage::Digest& key, v1::Result& result,
           std::span<const Claim> sources) {
  // A trace says what ran for one request.
  auto jobs = std::move(*result.mutable_jobs());
  v1::Result passes;
  passes.mutable_passes()->Swap(result.mutable_passes());
  cache::Entry entry;
  entry.mutable_result()->Swap(&result);
  entry.set_passes(passes.SerializeAsString());
  for (const Claim& source : sources)
    entry.add_sources(std::string(storage::bytesOf(source.flight->key())));
  cache.store(key, entry);
  entry.mutable_result()->Swap(&result);
  passes.mutable_passes()->Swap(result.mutable_passes());
  *result.mutable_jobs() = std::move(jobs);
}

absl::Status firstRefusal(std::span<const Claim> claims) {
  absl::Status status;
  for (const Claim& claim : claims) status.Update(claim.flight->value().status());
  return status;
}

}  // namespace

Claim Dispatcher::submit(Task task) {
  const storage::Digest key = jobKey(task.tenant.space, task.toolchain, task.job, task.input_hash);
  if (!task.use_cache) {
    auto flight = std::make_shared<Flight>(key, queue_);
    run(flight, std::move(task));
    return {.flight = flight, .source = Source::kCompiled};
  }
  // Merging with a flight that is reading the disk would hide a hit from verification.
  if (std::optional<Cache::Hit> hit = task.verify ? cache_.find(key) : cache_.findInMemory(key)) {
    auto flight = std::make_shared<Flight>(key, queue_);
    if (task.isContinuation()) unpackPasses(hit->entry);
    flight->finish(std::move(*hit->entry.mutable_result()));
    return {.flight = flight,
            .source = hit->source,
            .exclusive = true,
            .packed_passes = std::move(*hit->entry.mutable_passes())};
  }

  const auto [flight, is_new] = board(key);
  if (!is_new) {
    if (task.interactive) flight->promote();
    return {.flight = flight, .source = Source::kMerged};
  }
  // A result is stored before its flight leaves the table, so this finds any that just landed.
  if (std::optional<Cache::Hit> hit = cache_.find(key)) {
    unpackPasses(hit->entry);
    land(*flight, /*keep=*/false, std::move(*hit->entry.mutable_result()));
    return {.flight = flight, .source = hit->source};
  }
  run(flight, std::move(task));
  return {.flight = flight, .source = Source::kCompiled};
}

std::pair<std::shared_ptr<Flight>, bool> Dispatcher::board(const storage::Digest& key) {
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<Flight>& listed = flights_[key];
  if (std::shared_ptr<Flight> flight = listed.lock()) return {std::move(flight), false};
  std::shared_ptr<Flight> flight(new Flight(key, queue_), [this](Flight* abandoned) {
    {
      const std::scoped_lock deleter_lock(mutex_);
      const auto found = flights_.find(abandoned->key());
      if (found != flights_.end() && found->second.expired()) flights_.erase(found);
    }
    delete abandoned;
  });
  listed = flight;
  return {std::move(flight), true};
}

void Dispatcher::run(const std::shared_ptr<Flight>& flight, Task task) {
  auto split = std::make_shared<Split>();
  split->flight = flight;
  // The libraries are in the parts.
  auto libraries = std::move(*task.job.mutable_options()->mutable_libraries());
  split->task = task;
  split->task.input.reset();
  *task.job.mutable_options()->mutable_libraries() = std::move(libraries);

  auto job = queue_.push(std::move(task), [this, split](absl::StatusOr<worker::JobResult> reply) {
    const std::shared_ptr<Flight> waiting = split->flight.lock();
    if (!waiting) return;
    if (!reply.ok()) {
      land(*waiting, /*keep=*/false, reply.status());
    } else if (reply->parts().empty()) {
      land(*waiting, split->task.use_cache, std::move(*reply->mutable_result()));
    } else {
      submitParts(split, *std::move(reply));
    }
  });
  if (job.ok()) {
    flight->runAs(*std::move(job));
  } else {
    land(*flight, /*keep=*/false, job.status());
  }
}

Claim Dispatcher::submitAndVerify(Task task) {
  task.verify = verifier_.choose();
  if (!task.verify) return submit(std::move(task));
  Claim claim = submit(task);
  task.use_cache = false;
  if (claim.isHit()) claim.unverified = std::exchange(claim.flight, submit(std::move(task)).flight);
  return claim;
}

bool Dispatcher::settle(Claim& claim, const Flight::Value& recompile) {
  const std::shared_ptr<Flight> hit = std::exchange(claim.unverified, nullptr);
  if (!hit) return false;
  if (verifier_.refutes(hit->key(), *hit->value(), recompile)) {
    claim = {.flight = claim.flight, .source = Source::kCompiled};
    return false;
  }
  claim.flight = hit;
  return true;
}

std::vector<Claim> Dispatcher::verifiedDependencies(Flight& flight) {
  std::vector<Claim> claims = flight.dependencies();
  for (Claim& claim : claims) settle(claim, claim.flight->value());
  return claims;
}

void Dispatcher::submitParts(const std::shared_ptr<Split>& split, worker::JobResult reply) {
  split->whole = std::move(*reply.mutable_result());
  // The largest go first, so that the workers finish together.
  std::vector<int> order(static_cast<size_t>(reply.parts_size()));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int i) { return reply.parts(i).cost(); });
  std::vector<Claim> parts(order.size());
  for (const int i : order) {
    worker::Part& part = *reply.mutable_parts(i);
    parts[static_cast<size_t>(i)] = submitAndVerify(split->continuation(
        worker::Job::KIND_PART, part.name(), std::move(*part.mutable_module())));
  }

  if (const auto flight = split->flight.lock()) flight->dependOn(parts);
  split->unfinished = parts.size();
  for (const Claim& part : parts) {
    part.flight->then([this, split] {
      if (--split->unfinished == 0) afterParts(split);
    });
  }
}

// All parts run to their end even if one fails, so that the others are cached for the next try.
void Dispatcher::afterParts(const std::shared_ptr<Split>& split) {
  const std::shared_ptr<Flight> flight = split->flight.lock();
  if (!flight) return;
  std::vector<Claim> parts = verifiedDependencies(*flight);
  if (const absl::Status refusal = firstRefusal(parts); !refusal.ok()) {
    land(*flight, /*keep=*/false, refusal);
    return;
  }
  for (const Claim& part : parts)
    metrics_.countPart(split->task.tenant.space, *part.flight->value(), part.source);
  addJobs(split->whole, parts);
  const bool ok = split->whole.outcome() == v1::OUTCOME_OK;
  if (!ok || split->task.job.options().emit() == v1::EMIT_KERNELS) {
    if (ok) takeBinaries(split->whole, parts);
    land(*flight, split->task.use_cache, std::move(split->whole), parts);
    return;
  }
  const Claim link =
      submitAndVerify(split->continuation(worker::Job::KIND_LINK, "link", linkInput(parts)));
  parts.push_back(link);
  flight->dependOn(std::move(parts));
  link.flight->then([this, split] { afterLink(*split); });
}

void Dispatcher::afterLink(Split& split) {
  const std::shared_ptr<Flight> flight = split.flight.lock();
  if (!flight) return;
  const std::vector<Claim> jobs = verifiedDependencies(*flight);
  const Flight::Value& linked = jobs.back().flight->value();
  if (!linked.ok()) {
    land(*flight, /*keep=*/false, linked.status());
    return;
  }
  addJobs(split.whole, std::span(jobs).last(1));
  takeLinked(split.whole, *linked, std::span(jobs).first(jobs.size() - 1));
  land(*flight, split.task.use_cache, std::move(split.whole), jobs);
}

void Dispatcher::land(Flight& flight, bool keep, Flight::Value value,
                      std::span<const Claim> sources) {
  if (keep && value.ok() && value->outcome() == v1::OUTCOME_OK) {
    store(cache_, flight.key(), *value, sources);
  }
  // Declared before the lock, in case it is the last hold on some other flight.
  std::shared_ptr<Flight> listed;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = flights_.find(flight.key());
    if (found != flights_.end()) listed = found->second.lock();
    if (listed.get() == &flight) flights_.erase(found);
  }
  flight.finish(std::move(value));
}

}  // namespace passmill::server
