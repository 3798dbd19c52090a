// Terms:
//
//   key           The digest of all that a job's result depends on. The cache stores it under that.
//   flight        One key's result in the making. All who want the key meanwhile share the flight,
//                 so the job runs once. This is known as single-flight, and the metrics say
//                 "merged".
//   claim         A reference to a flight. When the last one goes, the job is cancelled.
//   continuation  A worker's answer that is not yet a result, but a graph of further jobs.
//   step          One job of a continuation. It may need the results of earlier steps.
//
// For example, a module has the kernels a and b, and b has been edited since it was last compiled:
//
//   request ─claim─▶ module    a miss; its worker answers with three steps
//                    ├─claim─▶ step 0, "a"                      a hit
//                    ├─claim─▶ step 1, "b"                      a miss, so it is queued
//                    └─claim─▶ step 2, "link", needs 0 and 1    submitted when b has finished
//
// The result of the last step is stored under its own key, and as the module's. If the request
// leaves first, the module's flight goes, and with it the claims on the steps.
//
// Every task takes the same way, a request's own or a step:
//
//   1. Look in memory. Most hits end here.
//   2. Join the key's flight, if there is one. Otherwise start one.
//   3. Look on the disk and in the shared cache, for the whole batch at once.
//   4. Queue the job.
//   5. Run the worker's continuation, if it answers with one.
//   6. Store the result, and then finish the flight.
//
// No thread waits for a step. The one that finishes a step submits those that can now start, so a
// single worker can finish any graph. The dispatcher never looks inside a job.
#include "server/schedule/dispatcher.h"

#include <utility>

#include "server/schedule/job_key.h"
#include "server/schedule/mailbox.h"
#include "server/schedule/step_graph.h"
#include "storage/requester.h"

namespace passmill::server {

struct Dispatcher::Submission {
  Task task;
  storage::Digest key{};
  // If it is a hit, it is to be compared with a recompile.
  bool verify = false;
  std::optional<Cache::Hit> hit = {};
  Claim claim = {};

  [[nodiscard]] bool isMiss() const { return !hit && claim.source != Source::kMerged; }
};

struct Dispatcher::Continuation {
  Continuation(const Origin& origin, worker::JobResult reply, Charge charge)
      : origin(origin), graph(origin, std::move(reply), std::move(charge)) {}

  const Origin origin;
  // Only for the reader of `finished`.
  StepGraph graph;
  // Steps, by their index.
  Mailbox<std::pair<size_t, Claim>> finished;
};

std::vector<Claim> Dispatcher::submit(std::vector<Task> tasks) {
  std::vector<Submission> batch;
  batch.reserve(tasks.size());
  for (Task& task : tasks) {
    const storage::Digest key =
        jobKey(task.tenant.space, task.toolchain, task.job, task.input_hash);
    const bool verify = task.use_cache && task.verifiable && verifier_.choose();
    task.cache_epoch = cache_.epoch();
    batch.push_back({.task = std::move(task), .key = key, .verify = verify});
  }
  // Merging with a flight that is reading the disk would hide a hit from verification.
  lookUp(batch, [](const Submission& each) { return each.verify; });
  for (Submission& each : batch) each.claim = claimFor(each);
  // A result is stored before its flight leaves the table, so this finds any that just finished.
  lookUp(batch, [](const Submission& each) { return each.isMiss() && each.task.use_cache; });

  for (Submission& each : batch) {
    if (each.isMiss()) run(each.claim.flight, std::move(each.task));
  }
  std::vector<Claim> claims;
  claims.reserve(batch.size());
  for (Submission& each : batch) {
    if (each.hit) serveHit(each, *std::move(each.hit));
    claims.push_back(std::move(each.claim));
  }
  return claims;
}

Claim Dispatcher::submit(Task task) {
  std::vector<Task> tasks;
  tasks.push_back(std::move(task));
  return std::move(submit(std::move(tasks)).front());
}

void Dispatcher::lookUp(std::span<Submission> batch, bool (*wanted)(const Submission&)) {
  std::vector<Submission*> askers;
  std::vector<storage::Digest> keys;
  for (Submission& each : batch) {
    if (!wanted(each)) continue;
    askers.push_back(&each);
    keys.push_back(each.key);
  }
  if (keys.empty()) return;
  const storage::Requester requester(askers.front()->task.tenant.name);
  std::vector<std::optional<Cache::Hit>> hits = cache_.find(keys, askers.front()->task.account);
  for (size_t i = 0; i < askers.size(); ++i) askers[i]->hit = std::move(hits[i]);
}

Claim Dispatcher::claimFor(Submission& submission) {
  const Task& task = submission.task;
  if (task.use_cache && !submission.hit)
    submission.hit = cache_.findInMemory(submission.key, task.account);
  if (!task.use_cache || submission.hit) return exclusiveClaim(submission.key);
  Claim claim = flights_.join(submission.key, task.depth, task.cache_epoch);
  if (claim.source == Source::kMerged && task.interactive) claim.flight->promote();
  return claim;
}

Claim Dispatcher::exclusiveClaim(const storage::Digest& key) {
  return {.flight = std::make_shared<Flight>(key, queue_), .exclusive = true};
}

void Dispatcher::serveHit(Submission& submission, Cache::Hit hit) {
  Claim& claim = submission.claim;
  claim.source = hit.source;
  if (!claim.exclusive) flights_.remove(*claim.flight, submission.task.depth);
  const bool verify = submission.verify && hit.product.ok();
  claim.flight->finish(std::move(hit.product));
  if (!verify) return;
  claim.unverified = std::exchange(claim.flight, exclusiveClaim(submission.key).flight);
  submission.task.use_cache = false;
  run(claim.flight, std::move(submission.task));
}

bool Dispatcher::settle(Claim& claim, const Flight::Value& recompile) {
  const std::shared_ptr<Flight> hit = std::exchange(claim.unverified, nullptr);
  if (!hit) return false;
  if (recompile.ok() && verifier_.refutes(hit->key(), *hit->value(), *recompile)) {
    claim.source = Source::kCompiled;
    return false;
  }
  claim.flight = hit;
  return true;
}

void Dispatcher::run(const std::shared_ptr<Flight>& flight, Task task) {
  const Origin origin = static_cast<const Origin&>(task);
  auto job =
      queue_.push(std::move(task), [this, origin, weak = std::weak_ptr(flight)](
                                       absl::StatusOr<worker::JobResult> reply, Charge charge) {
        if (const std::shared_ptr<Flight> claimed = weak.lock()) {
          receive(*claimed, origin, std::move(reply), std::move(charge));
        }
      });
  if (job.ok()) {
    flight->runAs(*std::move(job));
  } else {
    storeAndFinish(*flight, origin, job.status());
  }
}

void Dispatcher::receive(Flight& flight, const Origin& origin,
                         absl::StatusOr<worker::JobResult> reply, Charge charge) {
  if (!reply.ok()) {
    storeAndFinish(flight, origin, reply.status());
  } else if (!reply->has_continuation() || reply->result().outcome() != v1::OUTCOME_OK) {
    storeAndFinish(flight, origin,
                   productOf(std::move(*reply->mutable_result()), std::move(charge)));
  } else {
    readMailbox(flight,
                std::make_shared<Continuation>(origin, *std::move(reply), std::move(charge)));
  }
}

// Each round takes all the steps that have finished, so those that follow a batch of hits are again
// one batch.
void Dispatcher::readMailbox(Flight& flight, const std::shared_ptr<Continuation>& continuation) {
  StepGraph& graph = continuation->graph;
  for (startSteps(flight, continuation); !graph.done(); startSteps(flight, continuation)) {
    auto finished = continuation->finished.take();
    if (finished.empty()) return;
    for (auto& [step, claim] : finished) {
      settle(claim, claim.flight->value());
      graph.finish(step, std::move(claim));
    }
  }
  for (const Claim& part : graph.parts()) {
    metrics_.countPart(continuation->origin.tenant.space, part.flight->value()->result(),
                       part.source);
  }
  storeAndFinish(flight, continuation->origin, graph.takeResult());
}

void Dispatcher::startSteps(Flight& flight, const std::shared_ptr<Continuation>& continuation) {
  StepGraph::Wave wave = continuation->graph.start();
  std::vector<Claim> claims = submit(std::move(wave.tasks));
  for (size_t i = 0; i < claims.size(); ++i) {
    flight.dependOn(std::move(claims[i]),
                    [this, continuation, step = wave.steps[i]](Flight& own, Claim claim) {
                      if (continuation->finished.post({step, std::move(claim)}))
                        readMailbox(own, continuation);
                    });
  }
}

void Dispatcher::storeAndFinish(Flight& flight, const Origin& origin, Flight::Value value) {
  if (origin.use_cache && value.ok() && value->result().outcome() == v1::OUTCOME_OK) {
    // A trace says what ran for one request.
    const storage::Requester requester(origin.tenant.name);
    auto& jobs = *value->entry.mutable_result()->mutable_jobs();
    auto traces = std::move(jobs);
    cache_.store(flight.key(), *value, origin.cache_epoch, origin.account).IgnoreError();
    jobs = std::move(traces);
  }
  flights_.remove(flight, origin.depth);
  flight.finish(std::move(value));
}

}  // namespace passmill::server
