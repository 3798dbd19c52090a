// The cache and the queue are the real ones, and the test plays the worker. A job is known by its
// target. Unless a test says otherwise, it answers with that name, and after it in brackets the
// outputs of the steps that it needed.
#include "server/schedule/dispatcher.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "server/schedule/step_graph.h"
#include "support/files.h"
#include "support/temporary_folder.h"
#include "tests/unit/storage/redis_server.h"

namespace passmill::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Names = std::vector<std::string>;

worker::Step step(const std::string& name, const std::vector<uint32_t>& needs = {}) {
  worker::Step step;
  step.set_name(name);
  step.mutable_job()->set_target(name);
  step.mutable_needs()->Assign(needs.begin(), needs.end());
  return step;
}

worker::JobResult answer(const std::string& fields) {
  worker::JobResult reply;
  reply.mutable_result()->set_outcome(v1::OUTCOME_OK);
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(fields, reply.mutable_result()));
  return reply;
}

worker::JobResult continueWith(const std::vector<worker::Step>& steps,
                               const std::string& fields = "") {
  worker::JobResult reply = answer(fields);
  reply.mutable_continuation()->mutable_steps()->Assign(steps.begin(), steps.end());
  return reply;
}

Task task(const std::string& name) {
  Task task;
  task.job.set_target(name);
  task.input = std::make_shared<const std::string>();
  return task;
}

Task batchTask(const std::string& name) {
  Task batch = task(name);
  batch.interactive = false;
  return batch;
}

// Null if no job waits.
std::shared_ptr<JobQueue::Entry> takeFrom(JobQueue& queue) {
  std::stop_source stop;
  stop.request_stop();
  return queue.pop(stop.get_token());
}

bool finished(const Claim& claim) {
  return claim.flight->waitUntil(std::chrono::steady_clock::now());
}

v1::Result resultOf(const Claim& claim) {
  if (!finished(claim) || !claim.flight->value().ok()) {
    ADD_FAILURE() << "it has no result";
    return {};
  }
  v1::Result result = claim.flight->value()->wholeResult();
  result.MergeFromString(claim.flight->value()->entry.passes());
  return result;
}

std::string outputOf(const Claim& claim) { return resultOf(claim).output(); }

Names messagesOf(const Claim& claim) {
  const v1::Result result = resultOf(claim);
  Names messages;
  for (const v1::Diagnostic& said : result.diagnostics()) messages.push_back(said.message());
  return messages;
}

Names compiledKernelsOf(const Claim& claim) {
  const v1::Result result = resultOf(claim);
  Names names;
  for (const v1::Kernel& kernel : result.kernels()) {
    if (!kernel.cached()) names.push_back(kernel.name());
  }
  return names;
}

class DispatcherTest : public testing::Test {
 protected:
  static constexpr unsigned kQueueLength = 8;

  Settings settingsWithMemory(uint64_t bytes) const {
    Settings settings;
    settings.cache_dir = folder.path();
    settings.memory_cache_size = bytes;
    return settings;
  }

  absl::StatusOr<worker::JobResult> replyTo(const Task& job) const {
    const std::string& name = job.job.target();
    if (answers.contains(name)) return answers.at(name);
    worker::JobResult reply = answer("");
    worker::StepInput input;
    EXPECT_TRUE(input.ParseFromString(*job.input));
    Names needed;
    for (const v1::Result& result : input.needed()) {
      needed.push_back(result.output());
      reply.mutable_result()->mutable_kernels()->MergeFrom(result.kernels());
    }
    reply.mutable_result()->set_output(
        needed.empty() ? name : absl::StrCat(name, "(", absl::StrJoin(needed, ","), ")"));
    return reply;
  }

  std::shared_ptr<JobQueue::Entry> take() { return takeFrom(queue); }

  void complete(const std::shared_ptr<JobQueue::Entry>& job) {
    queue.release(job, /*requeue=*/false);
    job->done(replyTo(job->task), {});
  }

  // The jobs that ran, in order.
  Names work(size_t most = SIZE_MAX) {
    Names ran;
    while (const auto job = ran.size() < most ? take() : nullptr) {
      ran.push_back(job->task.job.target());
      complete(job);
    }
    return ran;
  }

  Claim compile(const std::string& name) {
    Claim claim = dispatcher.submit(task(name));
    work();
    return claim;
  }

  std::map<std::string, absl::StatusOr<worker::JobResult>> answers;
  TemporaryFolder folder;
  Metrics metrics;
  Cache cache{settingsWithMemory(uint64_t{64} << 20), nullptr, metrics};
  JobQueue queue{kQueueLength, uint64_t{1} << 40, metrics};
  Dispatcher dispatcher{cache, 0, queue, metrics};
  Dispatcher verifying{cache, 1, queue, metrics};
};

// Jobs without continuations.

TEST_F(DispatcherTest, AResultIsThenAHitInMemoryOrOnTheDisk) {
  answers["a"] = answer("output: 'code' passes { name: 'gvn' } jobs { name: 'a' }");
  const Claim first = compile("a");
  EXPECT_EQ(first.source, Source::kCompiled);
  EXPECT_EQ(resultOf(first).jobs_size(), 1);

  Cache restarted(settingsWithMemory(0), nullptr, metrics);
  Dispatcher other(restarted, 0, queue, metrics);
  const std::vector hits = {dispatcher.submit(task("a")), other.submit(task("a"))};
  EXPECT_THAT(work(), IsEmpty());
  EXPECT_EQ(hits[0].source, Source::kMemory);
  EXPECT_EQ(hits[1].source, Source::kDisk);
  for (const Claim& hit : hits) {
    EXPECT_EQ(outputOf(hit), "code");
    EXPECT_EQ(resultOf(hit).passes_size(), 1);
    EXPECT_EQ(resultOf(hit).jobs_size(), 0);
  }
  EXPECT_EQ(other.submit(task("a")).source, Source::kDisk);
}

TEST_F(DispatcherTest, ABatchMixesHitsMissesAndRepeats) {
  compile("hit");
  const auto claims = dispatcher.submit({task("b"), task("hit"), task("a"), task("b")});
  EXPECT_THAT(work(), ElementsAre("b", "a"));
  EXPECT_THAT(claims, ElementsAre(testing::Field(&Claim::source, Source::kCompiled),
                                  testing::Field(&Claim::source, Source::kMemory),
                                  testing::Field(&Claim::source, Source::kCompiled),
                                  testing::Field(&Claim::source, Source::kMerged)));
  EXPECT_THAT(claims, testing::ElementsAre(
                          testing::ResultOf(outputOf, "b"), testing::ResultOf(outputOf, "hit"),
                          testing::ResultOf(outputOf, "a"), testing::ResultOf(outputOf, "b")));
}

TEST_F(DispatcherTest, AFailureIsNotStored) {
  answers["a"] = answer("outcome: OUTCOME_ERROR");
  EXPECT_EQ(resultOf(compile("a")).outcome(), v1::OUTCOME_ERROR);
  EXPECT_EQ(compile("a").source, Source::kCompiled);
}

TEST_F(DispatcherTest, NamespacesShareNeitherFlightsNorSteps) {
  answers["module"] = continueWith({step("a")});
  Task theirs = task("module");
  theirs.tenant.space = "other";
  const auto claims = dispatcher.submit({task("module"), theirs});
  EXPECT_THAT(work(), ElementsAre("module", "module", "a", "a"));
}

TEST_F(DispatcherTest, AJobIsCancelledWithItsLastClaim) {
  Claim first = dispatcher.submit(task("a"));
  Claim second = dispatcher.submit(task("a"));
  const auto running = take();
  first = {};
  EXPECT_FALSE(running->cancelled);
  second = {};
  EXPECT_TRUE(running->cancelled);

  const Claim again = dispatcher.submit(task("a"));
  complete(running);
  EXPECT_FALSE(finished(again));
  EXPECT_THAT(work(), ElementsAre("a"));
}

TEST_F(DispatcherTest, AFullQueueRefusesRequestsButNoSteps) {
  std::vector<worker::Step> steps;
  std::vector<Task> requests;
  for (unsigned i = 0; i <= kQueueLength; ++i) {
    steps.push_back(step(absl::StrCat("step ", i)));
    requests.push_back(task(absl::StrCat("request ", i)));
  }
  answers["module"] = continueWith(steps);
  const Claim module = dispatcher.submit(task("module"));
  const auto running = take();
  const auto claims = dispatcher.submit(requests);
  EXPECT_TRUE(absl::IsResourceExhausted(claims.back().flight->value().status()));
  complete(running);
  work();
  EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_OK);
}

// Graphs.

TEST_F(DispatcherTest, WhileTheLedgerIsCrowdedAModuleIsFinishedBeforeALargeOneIsStarted) {
  const auto ledger = std::make_shared<Ledger>(uint64_t{4} << 20);
  answers["first"] = continueWith({step("a"), step("b"), step("link", {0, 1})});
  answers["large"] = answer("");
  const auto order = [&](uint64_t held) {
    const Charge results = Account(*ledger, "").take(held).value();
    std::vector tasks = {task("first"), task("large"), task("small")};
    tasks[1].input = storage::share(std::string(100'000, ';'));
    for (Task& each : tasks) {
      each.account = Account(*ledger, "");
      each.lane = newLane();
      each.use_cache = false;
    }
    const auto claims = dispatcher.submit(tasks);
    return work();
  };
  EXPECT_THAT(order(0), ElementsAre("first", "large", "small", "a", "b", "link"));
  EXPECT_THAT(order(2 << 20), ElementsAre("first", "small", "a", "b", "link", "large"));
}

TEST_F(DispatcherTest, AStepThatIsTooMuchForOneRequestIsOnlyOverloadForAnotherThatSharesIt) {
  answers["large"] = answers["small"] = continueWith({step("shared"), step("join", {0})});
  answers["shared"] = absl::OutOfRangeError("the request is too large");
  const auto claims = dispatcher.submit({task("large"), task("small")});
  EXPECT_THAT(work(), ElementsAre("large", "small", "shared"));
  EXPECT_TRUE(absl::IsOutOfRange(claims[0].status()));
  EXPECT_TRUE(absl::IsResourceExhausted(claims[1].status()));
}

TEST_F(DispatcherTest, ADiamondRunsEachStepOnceAndAfterItsNeeds) {
  answers["module"] =
      continueWith({step("top"), step("left", {0}), step("right", {0}), step("join", {1, 2})});
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "top", "left", "right", "join"));
  EXPECT_EQ(outputOf(module), "join(left(top),right(top))");
  EXPECT_EQ(outputOf(dispatcher.submit(task("module"))), outputOf(module));
}

TEST_F(DispatcherTest, AChainDoesNotWaitForAnother) {
  answers["module"] = continueWith(
      {step("slow"), step("a1", {0}), step("quick"), step("b1", {2}), step("join", {1, 3})});
  const Claim module = dispatcher.submit(task("module"));
  work(1);
  const auto slow = take();
  EXPECT_THAT(work(), ElementsAre("quick", "b1"));
  complete(slow);
  EXPECT_THAT(work(), ElementsAre("a1", "join"));
  EXPECT_EQ(outputOf(module), "join(a1(slow),b1(quick))");
}

TEST_F(DispatcherTest, TheCostliestStepIsQueuedFirst) {
  std::vector steps = {step("small"), step("large"), step("join", {0, 1})};
  steps[1].set_cost(2);
  answers["module"] = continueWith(steps);
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "large", "small", "join"));
  EXPECT_EQ(outputOf(module), "join(small,large)");
}

TEST_F(DispatcherTest, AStepGetsItsOwnJobAndInput) {
  std::vector steps = {step("a"), step("b", {0})};
  steps[0].set_input("first");
  steps[1].set_input("second");
  steps[1].mutable_job()->mutable_options()->set_passes("its own");
  answers = {{"module", continueWith(steps)}, {"a", answer("output: 'made'")}};
  Task request = task("module");
  request.job.mutable_options()->set_opt_level(1);
  const Claim module = dispatcher.submit(request);
  work(1);
  const auto first = take();
  EXPECT_EQ(*first->task.input, "first");
  complete(first);
  const auto second = take();
  worker::StepInput input;
  ASSERT_TRUE(input.ParseFromString(*second->task.input));
  EXPECT_EQ(input.input(), "second");
  EXPECT_EQ(input.needed().at(0).output(), "made");
  EXPECT_EQ(second->task.job.SerializeAsString(), steps[1].job().SerializeAsString());
}

TEST_F(DispatcherTest, AStepMayHaveAContinuationOfItsOwn) {
  answers["module"] = continueWith({step("chip"), step("b"), step("bundle", {0, 1})});
  answers["chip"] = continueWith({step("x"), step("y"), step("link", {0, 1})});
  const Claim module = dispatcher.submit(task("module"));
  work(4);
  const Flight::Progress progress = module.flight->progress();
  EXPECT_EQ(std::pair(progress.done, progress.total), std::pair(2U, 5U));
  EXPECT_THAT(work(), ElementsAre("y", "link", "bundle"));
  EXPECT_EQ(outputOf(module), "bundle(link(x,y),b)");
}

TEST_F(DispatcherTest, ALongChainOfHitsNeedsNoDeepStack) {
  // Its results are all the same, so all steps after the second have one key.
  std::vector steps = {step("same")};
  for (uint32_t i = 0; i < 20'000; ++i) steps.push_back(step("same", {i}));
  answers = {{"module", continueWith(steps)}, {"same", answer("output: 'end'")}};
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "same", "same"));
  EXPECT_EQ(outputOf(module), "end");
}

TEST_F(DispatcherTest, TheResultSumsTheProvenanceOfAllJobs) {
  const std::string all = "seconds: 1 passes { name: 'all' seconds: 1 runs: 1 } jobs {} ";
  const std::string warning = "diagnostics { message: 'shared' } ";
  answers["module"] = continueWith({step("a"), step("b"), step("join", {0, 1})},
                                   all + "launches { kernel: 'k' } kernels { name: 'listed' }");
  answers["a"] = answer(all + warning + "passes { name: 'one' runs: 7 }");
  answers["b"] = answer(all + warning + "diagnostics { message: 'of b' }");
  answers["join"] = answer(all + "kernels { name: 'k' }");
  const Claim module = compile("module");
  const v1::Result result = resultOf(module);
  EXPECT_EQ(result.seconds(), 4);
  EXPECT_EQ(result.jobs_size(), 4);
  ASSERT_EQ(result.passes_size(), 2);
  EXPECT_EQ(result.passes(0).seconds(), 4);
  EXPECT_EQ(result.passes(0).runs(), 4);
  EXPECT_EQ(result.passes(1).runs(), 7);
  EXPECT_THAT(messagesOf(module), ElementsAre("shared", "of b"));
  EXPECT_EQ(result.launches_size(), 1);
  EXPECT_THAT(compiledKernelsOf(module), ElementsAre("k"));
}

TEST_F(DispatcherTest, AJoinsKeyDoesNotDependOnHowItsNeedsCameAbout) {
  answers["old"] = continueWith({step("a"), step("join", {0})});
  answers["new"] = continueWith({step("b"), step("join", {0})});
  answers["a"] = answer("output: 'same' kernels { name: 'k' }");
  answers["b"] = answer(R"(output: 'same' kernels { name: 'k' cached: true } seconds: 1 passes {}
                           jobs {} diagnostics {} printed_ir: 'x' ptxas_log: 'took 3 ms')");
  compile("old");
  const Claim edited = dispatcher.submit(task("new"));
  EXPECT_THAT(work(), ElementsAre("new", "b"));
  EXPECT_EQ(outputOf(edited), "join(same)");
}

TEST_F(DispatcherTest, AKernelIsCachedUnlessAStepMadeItForThisRequest) {
  for (const std::string name : {"a", "b", "c"}) {
    answers[name] = answer("kernels { name: '" + name + "' }");
  }
  answers["edited b"] = answer("output: 'other' kernels { name: 'b' }");
  answers["chip"] = continueWith({step("a"), step("b"), step("link", {0, 1})});
  answers["edited chip"] = continueWith({step("a"), step("edited b"), step("link", {0, 1})});
  answers["old"] = continueWith({step("chip"), step("c"), step("bundle", {0, 1})});
  answers["new"] = continueWith({step("edited chip"), step("c"), step("bundle", {0, 1})});
  EXPECT_THAT(compiledKernelsOf(compile("old")), ElementsAre("a", "b", "c"));
  EXPECT_THAT(compiledKernelsOf(compile("new")), ElementsAre("b"));
}

TEST_F(DispatcherTest, AllStepsButTheLastCountAsParts) {
  answers["old"] = continueWith({step("a"), step("b"), step("join", {0, 1})});
  answers["new"] = continueWith({step("a"), step("c"), step("join", {0, 1})});
  compile("old");
  compile("new");
  EXPECT_EQ(metrics.stats().parts_compiled(), 3);
  EXPECT_EQ(metrics.stats().parts_cached(), 1);
}

TEST_F(DispatcherTest, AnUncachedStepRunsEachTime) {
  std::vector steps = {step("a"), step("join", {0})};
  steps[1].set_uncached(true);
  answers["old"] = answers["new"] = continueWith(steps);
  compile("old");
  const Claim edited = dispatcher.submit(task("new"));
  EXPECT_THAT(work(), ElementsAre("new", "join"));
  EXPECT_EQ(compile("new").source, Source::kMemory);
}

TEST_F(DispatcherTest, WithoutTheCacheNoStepIsLookedUpMergedOrStored) {
  answers["module"] = continueWith({step("a")});
  Task uncached = task("module");
  uncached.use_cache = false;
  for (int round = 0; round < 2; ++round) {
    const auto claims = dispatcher.submit({uncached, uncached});
    EXPECT_THAT(work(), ElementsAre("module", "module", "a", "a"));
    const Claim cached = dispatcher.submit(task("module"));
    EXPECT_EQ(work().size(), round == 0 ? 2 : 0);
  }
}

TEST_F(DispatcherTest, EvictingAResultTakesItsNestedStepsEvenThoseOfAHit) {
  answers["chip"] = continueWith({step("a")});
  answers["old"] = answers["new"] = continueWith({step("chip")});
  compile("old");
  ASSERT_TRUE(cache.evict(compile("new").flight->key()).ok());
  const Claim again = dispatcher.submit(task("new"));
  EXPECT_THAT(work(), ElementsAre("new", "chip", "a"));
}

// Failures.

TEST_F(DispatcherTest, AFailingStepSkipsWhatNeedsItAndTheRestIsCached) {
  std::vector steps = {step("bad"),  step("skipped", {0}), step("worse"),
                       step("good"), step("next", {3}),    step("join", {1, 2, 4})};
  steps[2].set_cost(1);
  answers["module"] = continueWith(steps);
  answers["bad"] = answer("outcome: OUTCOME_ERROR diagnostics { message: 'first' }");
  answers["worse"] = answer("outcome: OUTCOME_CRASH diagnostics { message: 'second' }");
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "worse", "bad", "good", "next"));
  EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_ERROR);
  EXPECT_THAT(messagesOf(module), ElementsAre("first"));

  const Claim again = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "worse", "bad"));
}

TEST_F(DispatcherTest, AFailingStepThatNothingNeedsFailsTheJob) {
  answers["module"] = continueWith({step("bad"), step("last")});
  answers["bad"] = answer("outcome: OUTCOME_ERROR");
  const v1::Result result = resultOf(compile("module"));
  EXPECT_EQ(result.outcome(), v1::OUTCOME_ERROR);
  EXPECT_EQ(result.output(), "");
}

TEST_F(DispatcherTest, AStepThatCannotRunGivesTheJobItsStatus) {
  answers["module"] = continueWith({step("a"), step("join", {0})});
  answers["a"] = absl::AbortedError("the toolchain changed");
  const Claim module = compile("module");
  ASSERT_TRUE(finished(module));
  EXPECT_TRUE(absl::IsAborted(module.flight->value().status()));
}

TEST_F(DispatcherTest, TheContinuationOfAFailedJobIsIgnored) {
  answers["module"] = continueWith({step("a")}, "outcome: OUTCOME_ERROR");
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module"));
  EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_ERROR);
}

TEST_F(DispatcherTest, NoStepOfAMalformedGraphRuns) {
  const std::vector<std::vector<worker::Step>> graphs = {
      {},
      {step("itself", {0})},
      {step("forward", {1}), step("b")},
      {step("a"), step("outside", {UINT32_MAX})},
      {step("a"), step("twice", {0, 0})},
      {step("a"), step("b"), step("hidden forward", {3, 1}), step("c")}};
  for (const std::vector<worker::Step>& graph : graphs) {
    answers["module"] = continueWith(graph);
    const Claim module = dispatcher.submit(task("module"));
    EXPECT_THAT(work(), ElementsAre("module"));
    EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_CRASH);
    EXPECT_THAT(messagesOf(module), ElementsAre(HasSubstr("malformed")));
  }
}

TEST_F(DispatcherTest, AStepThatIsItsOwnAncestorEndsAtTheLimitOfDepth) {
  // With the request's own key.
  answers["again"] = continueWith({step("again")});
  Task request = task("again");
  request.input_hash = storage::hashFields({""});
  const Claim module = dispatcher.submit(request);
  EXPECT_EQ(work(100).size(), StepGraph::kMaxDepth + 1);
  EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_LIMIT);
  EXPECT_THAT(messagesOf(module), ElementsAre(HasSubstr("nested")));
}

TEST_F(DispatcherTest, TwoRequestsThatAreEachOthersStepsBothEnd) {
  answers = {{"a", continueWith({step("b")})}, {"b", continueWith({step("a")})}};
  std::vector requests = {task("a"), task("b")};
  for (Task& request : requests) request.input_hash = storage::hashFields({""});
  const auto claims = dispatcher.submit(requests);
  work(100);
  for (const Claim& claim : claims) EXPECT_EQ(resultOf(claim).outcome(), v1::OUTCOME_LIMIT);
}

TEST_F(DispatcherTest, NestedGraphsShareOneLimitOnTheirSteps) {
  const auto times = [](size_t count, const char* name) {
    return continueWith(std::vector(count, step(name)));
  };
  answers = {{"flat", times(13, "leaf")},
             {"fits", times(3, "three")},
             {"over", times(3, "four")},
             {"three", times(3, "leaf")},
             {"four", times(4, "leaf")}};
  for (const std::string name : {"flat", "fits", "over"}) {
    Task request = task(name);
    request.max_steps = 12;
    const Claim module = dispatcher.submit(request);
    work();
    EXPECT_EQ(resultOf(module).outcome(), name == "fits" ? v1::OUTCOME_OK : v1::OUTCOME_LIMIT);
  }
}

TEST_F(DispatcherTest, ALargeResultIsNotCopiedWithoutEnd) {
  std::vector steps(600, step("reader", {0}));
  steps[0] = step("large");
  answers = {{"module", continueWith(steps)}, {"large", answer("")}};
  answers["large"]->mutable_result()->mutable_output()->resize(size_t{4} << 20);
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "large"));
  EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_LIMIT);
}

TEST_F(DispatcherTest, AStepsOwnInputCountsTowardsTheLimitOnWhatItIsPassed) {
  // The results alone are just under the limit.
  std::vector steps(511, step("large"));
  std::vector<uint32_t> all(steps.size());
  std::iota(all.begin(), all.end(), 0);
  steps.emplace_back(step("join", all)).mutable_input()->resize(size_t{5} << 20);
  answers = {{"module", continueWith(steps)}, {"large", answer("")}};
  answers["large"]->mutable_result()->mutable_output()->resize(size_t{4} << 20);
  const Claim module = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("module", "large"));
  EXPECT_EQ(resultOf(module).outcome(), v1::OUTCOME_LIMIT);
}

// Merging, cancellation and promotion, through graphs.

TEST_F(DispatcherTest, CancellingARequestCancelsTheStepsThatNoOtherWants) {
  answers["first"] = continueWith({step("chip"), step("shared"), step("join", {0, 1})});
  answers["chip"] = continueWith({step("running"), step("waiting")});
  answers["second"] = continueWith({step("shared"), step("join", {0})});
  Claim first = dispatcher.submit(task("first"));
  const Claim second = dispatcher.submit(task("second"));
  EXPECT_THAT(work(3), ElementsAre("first", "second", "chip"));
  const auto shared = take();
  const auto running = take();
  first = {};
  EXPECT_TRUE(running->cancelled);
  EXPECT_FALSE(shared->cancelled);
  complete(running);
  complete(shared);
  EXPECT_THAT(work(), ElementsAre("join"));
  EXPECT_EQ(outputOf(second), "join(shared)");
}

TEST_F(DispatcherTest, AnInteractiveRequestPromotesTheJobThatItJoins) {
  const auto batch = dispatcher.submit({batchTask("a"), batchTask("b")});
  const Claim urgent = dispatcher.submit(task("b"));
  EXPECT_THAT(work(), ElementsAre("b", "a"));
}

TEST_F(DispatcherTest, PromotionReachesStepsThatAreNestedOrStartLater) {
  answers["module"] = continueWith({step("chip"), step("join", {0})});
  answers["chip"] = continueWith({step("a"), step("b", {0})});
  const Claim module = dispatcher.submit(batchTask("module"));
  work(1);
  const Claim other = dispatcher.submit(batchTask("other"));
  EXPECT_THAT(work(1), ElementsAre("chip"));
  const Claim urgent = dispatcher.submit(task("module"));
  EXPECT_THAT(work(), ElementsAre("a", "b", "join", "other"));
}

// Verification.

TEST_F(DispatcherTest, AHitThatItsRecompileConfirmsStaysAHit) {
  answers["a"] = answer("output: 'code' seconds: 1");
  compile("a");
  answers["a"] = answer("output: 'code' seconds: 2");
  Claim claim = verifying.submit(task("a"));
  EXPECT_THAT(work(), ElementsAre("a"));
  EXPECT_TRUE(verifying.settle(claim, claim.flight->value()));
  EXPECT_EQ(claim.source, Source::kMemory);
  EXPECT_EQ(resultOf(claim).seconds(), 1);
  EXPECT_EQ(metrics.verified_hits.Value(), 1);
}

TEST_F(DispatcherTest, ARecompileThatCrashesOrIsRefusedProvesNothing) {
  compile("a");
  for (const absl::StatusOr<worker::JobResult>& recompile :
       {absl::StatusOr<worker::JobResult>(answer("outcome: OUTCOME_CRASH")),
        absl::StatusOr<worker::JobResult>(absl::UnavailableError(""))}) {
    answers["a"] = recompile;
    Claim claim = verifying.submit(task("a"));
    work();
    EXPECT_TRUE(verifying.settle(claim, claim.flight->value()));
    EXPECT_EQ(outputOf(claim), "a");
  }
  EXPECT_EQ(metrics.verified_hits.Value(), 0);
}

TEST_F(DispatcherTest, AWrongHitOfAStepIsEvictedAndLaterStepsGetTheRightResult) {
  answers["old"] = answers["new"] = continueWith({step("a"), step("b"), step("join", {0, 1})});
  answers["b"] = answer("output: 'wrong'");
  compile("old");
  answers.erase("b");
  const Claim module = verifying.submit(task("new"));
  EXPECT_THAT(work(), ElementsAre("new", "a", "b", "join"));
  EXPECT_EQ(outputOf(module), "join(a,b)");
  EXPECT_EQ(metrics.verified_hits.Value(), 2);
  EXPECT_EQ(metrics.verify_mismatches.Value(), 1);

  answers["newer"] = answers["new"];
  const Claim newer = dispatcher.submit(task("newer"));
  EXPECT_THAT(work(), ElementsAre("newer", "b"));
}

// Requests for overlapping graphs come, look, and leave early, while entries are evicted.
TEST_F(DispatcherTest, ManyThreadsAllGetTheRightResults) {
  constexpr int kModules = 6;
  const auto chip = [](int module) { return absl::StrCat("chip", module % 3); };
  for (int i = 0; i < kModules; ++i) {
    answers[absl::StrCat(i)] = continueWith(
        {step("a"), step(chip(i)), step("left", {0}), step("right", {0, 1}), step("join", {2, 3})});
    answers[chip(i)] = continueWith({step(chip(i) + "x"), step("y"), step("link", {0, 1})});
  }
  Dispatcher sampling(cache, 0.2, queue, metrics);
  const auto work_until = [&](const std::stop_token& stop) {
    while (const auto job = queue.pop(stop)) complete(job);
  };
  const auto request = [&](unsigned seed) {
    std::minstd_rand random(seed);
    for (int round = 0; round < 150; ++round) {
      const int module = static_cast<int>(random() % kModules);
      Task wanted = task(absl::StrCat(module));
      wanted.interactive = random() % 2 == 0;
      Claim claim = sampling.submit(wanted);
      const Flight::Progress progress = claim.flight->progress();
      EXPECT_LE(progress.done, progress.total);
      claim.flight->waitUntil(std::chrono::steady_clock::now() +
                              std::chrono::microseconds(random() % 300));
      if (random() % 3 == 0) continue;
      ASSERT_TRUE(
          claim.flight->waitUntil(std::chrono::steady_clock::now() + std::chrono::minutes(1)));
      sampling.settle(claim, claim.flight->value());
      EXPECT_EQ(outputOf(claim), "join(left(a),right(a,link(" + chip(module) + "x,y)))");
      if (random() % 2 == 0) cache.evict(claim.flight->key()).IgnoreError();
    }
  };
  {
    const std::array workers = {std::jthread(work_until), std::jthread(work_until),
                                std::jthread(work_until)};
    const std::array callers = {std::jthread(request, 1), std::jthread(request, 2),
                                std::jthread(request, 3), std::jthread(request, 4)};
  }
  EXPECT_EQ(metrics.queue_depth.Value(), 0);
  EXPECT_EQ(metrics.verify_mismatches.Value(), 0);
}

class DispatcherWithRedis : public storage::WithRedis {
 protected:
  // With no other tier.
  [[nodiscard]] Settings onlyRedis() const {
    Settings settings;
    settings.cache_size = settings.memory_cache_size = 0;
    settings.cache_dir = folder.path();
    settings.shared_cache =
        absl::StrCat("redis://:", address().password, "@", address().host, ":", address().port);
    settings.shared_cache_secret_file = folder.path() / "secret";
    settings.shared_cache_timeout_seconds = kPatience.count();
    EXPECT_TRUE(replaceFile(settings.shared_cache_secret_file, "the secret of a fleet", 0600));
    return settings;
  }

  // How often Redis has read from a socket, health checks aside.
  [[nodiscard]] int reads() const {
    const std::string info = ask({"INFO", "all"}).at(0);
    const auto count = [&](std::string_view label) {
      return std::stoi(info.substr(info.find(label) + label.size()));
    };
    return count("total_reads_processed:") - count("cmdstat_ping:calls=");
  }

  TemporaryFolder folder;
};

TEST_F(DispatcherWithRedis, ChainsOfHitsTakeARoundTripForEachLinkAndNotForEachChain) {
  std::vector<worker::Step> steps;
  for (uint32_t chain = 0; chain < 40; ++chain) {
    steps.push_back(step(absl::StrCat("first ", chain)));
    steps.push_back(step(absl::StrCat("second ", chain), {2 * chain}));
  }
  const Settings settings = onlyRedis();
  Metrics metrics;
  Cache cache(settings, SharedCache::open(settings, metrics).value(), metrics);
  JobQueue queue(1, uint64_t{1} << 40, metrics);
  Dispatcher dispatcher(cache, 0, queue, metrics);
  const auto jobsFor = [&](const char* module) {
    const Claim claim = dispatcher.submit(task(module));
    size_t jobs = 0;
    for (; const auto job = takeFrom(queue); ++jobs) {
      queue.release(job, /*requeue=*/false);
      job->done(job->task.isStep() ? answer("") : continueWith(steps), {});
    }
    return jobs;
  };
  const size_t entries = jobsFor("old");
  ASSERT_EQ(entries, steps.size() + 1);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (ask({"KEYS", "*"}).size() < entries) ASSERT_LT(std::chrono::steady_clock::now(), deadline);

  const int before = reads();
  EXPECT_EQ(jobsFor("new"), 1);
  // The module, two waves and the store, and opening connections, this test's too.
  EXPECT_LT(reads() - before, 20);
}

}  // namespace
}  // namespace passmill::server
