// The library against a real private daemon.
#include "passmill/client.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <future>
#include <thread>

#include "client/connection.h"
#include "support/addresses.h"
#include "support/temporary_folder.h"
#include "support/unique_fd.h"

namespace passmill {
namespace {

using std::chrono::milliseconds;

// LLVM takes many minutes over it.
constexpr const char* kEndless = R"(
define amdgpu_kernel void @endless(ptr addrspace(1) %out) {
  br label %loop
loop:
  %i = phi i32 [ 0, %0 ], [ %next, %loop ]
  store volatile i32 %i, ptr addrspace(1) %out
  %next = add nuw i32 %i, 1
  %more = icmp ult i32 %next, 50000000
  br i1 %more, label %loop, label %done, !llvm.loop !0
done:
  ret void
}
!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.count", i32 50000000})";

void waitForBusyWorkers(Client& client, unsigned count) {
  for (int tries = 0; client.stats().value().workers_busy() != count; ++tries) {
    ASSERT_LT(tries, 6000);
    std::this_thread::sleep_for(milliseconds(5));
  }
}

class ClientTest : public testing::Test {
 protected:
  void SetUp() override {
    unsetenv("PASSMILL_SERVER");
    setenv("PASSMILL_CACHE_DIR", folder.path().c_str(), 1);
    setenv("XDG_RUNTIME_DIR", folder.path().c_str(), 1);
    request.set_module("define amdgpu_kernel void @probe() { ret void }");
    request.add_targets("gfx942");
  }
  void TearDown() override { EXPECT_TRUE(Client().stop().ok()); }

  TemporaryFolder folder;
  v1::CompileRequest request;
};

TEST_F(ClientTest, ThreadsShareOneClientAndOneCompile) {
  Client client;
  std::vector<std::future<absl::StatusOr<v1::CompileResponse>>> calls(8);
  for (auto& call : calls)
    call = std::async(std::launch::async, [&] { return client.compile(request); });
  int compiled = 0;
  for (auto& call : calls) {
    const v1::Result result = call.get().value().results(0);
    EXPECT_TRUE(result.output().starts_with("\177ELF"));
    EXPECT_FALSE(result.passes().empty());
    compiled += result.cached() ? 0 : 1;
  }
  EXPECT_EQ(compiled, 1);
}

TEST_F(ClientTest, GetsTimingsOnlyIfItWantsThem) {
  Client client;
  const CallOptions::OnProgress streamed = [](const auto& /*progress*/) {};
  for (const CallOptions::OnProgress& on_progress : {streamed, {}}) {
    const v1::Result without =
        client.compile(request, {.on_progress = on_progress, .timings = false}).value().results(0);
    const v1::Result with =
        client.compile(request, {.on_progress = on_progress}).value().results(0);
    EXPECT_TRUE(without.passes().empty());
    EXPECT_TRUE(with.cached());
    EXPECT_FALSE(with.passes().empty());
    EXPECT_EQ(without.output(), with.output());
  }
}

TEST_F(ClientTest, StartsNoDaemonUnderTheNameOfOtherSurroundings) {
  Client client;
  const std::string before = client.address();
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit lower{.rlim_cur = old.rlim_cur / 2, .rlim_max = old.rlim_max};
  setrlimit(RLIMIT_FSIZE, &lower);
  setenv("PASSMILL_MAX_NESTING", "7", 1);
  const auto daemon = client.describe();
  unsetenv("PASSMILL_MAX_NESTING");
  EXPECT_EQ(client.address(), Client().address());
  setrlimit(RLIMIT_FSIZE, &old);
  EXPECT_NE(client.address(), before);
  EXPECT_EQ(daemon.value().limits().nesting(), 1000U);
}

TEST_F(ClientTest, OutlivesItsPrivateDaemon) {
  Client client;
  const std::string before = client.compile(request).value().results(0).output();
  EXPECT_TRUE(Client().stop().value());
  const v1::Result after =
      client.compile(request, {.on_progress = [](const auto&) {}}).value().results(0);
  EXPECT_TRUE(after.cached());
  EXPECT_EQ(after.output(), before);
}

TEST_F(ClientTest, SendsNothingIntoAFolderThatOthersCanNowEnter) {
  namespace fs = std::filesystem;
  Client client;
  ASSERT_TRUE(client.describe().ok());
  fs::permissions(folder.path() / "passmill", fs::perms::all);
  const absl::Status status = client.compile(request).status();
  fs::permissions(folder.path() / "passmill", fs::perms::owner_all);
  EXPECT_TRUE(status.message().find("nobody else can enter") != std::string::npos) << status;
  EXPECT_EQ(client.stats().value().requests(), 0U);
}

TEST_F(ClientTest, TellsBadCodeFromABadRequestFromNoService) {
  Client client;
  request.set_module("define");
  EXPECT_EQ(client.compile(request).value().results(0).outcome(), v1::OUTCOME_ERROR);
  request.set_targets(0, "gfx1");
  EXPECT_TRUE(absl::IsInvalidArgument(client.compile(request).status()));
  EXPECT_TRUE(absl::IsUnavailable(
      Client("unix:" + (folder.path() / "nobody").native()).compile(request).status()));
}

TEST_F(ClientTest, ADeadlineEndsTheCallAndFreesTheWorker) {
  Client client;
  ASSERT_TRUE(client.describe().ok());
  request.set_module(kEndless);
  const auto deadline = std::chrono::system_clock::now() + milliseconds(200);
  EXPECT_TRUE(absl::IsDeadlineExceeded(client.compile(request, {.deadline = deadline}).status()));
  waitForBusyWorkers(client, 0);
}

TEST_F(ClientTest, AStopEndsTheCallAndFreesTheWorker) {
  Client client;
  request.set_module(kEndless);
  std::stop_source stop;
  const Batch batch = client.compileAsync({request}, {.stop = stop.get_token()});
  waitForBusyWorkers(client, 1);
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(batch.answers().at(0).get().status()));
  waitForBusyWorkers(client, 0);
}

TEST_F(ClientTest, DestroyingABatchCancelsIt) {
  Client client;
  request.set_module(kEndless);
  Batch::Answer answer;
  {
    const Batch batch = client.compileAsync(std::vector(100, request));
    answer = batch.answers().back();
    waitForBusyWorkers(client, 1);
  }
  EXPECT_TRUE(absl::IsCancelled(answer.get().status()));
  waitForBusyWorkers(client, 0);
}

TEST_F(ClientTest, ABatchAnswersInOrderAndOutlivesItsClient) {
  std::vector<v1::CompileRequest> requests(100, request);
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].set_module("define amdgpu_kernel void @k" + std::to_string(i) + "() { ret void }");
  }
  const Batch batch = Client().compileAsync(requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(batch.answers().at(i).get().value().results(0).kernels(0).name(),
              "k" + std::to_string(i));
  }
}

TEST_F(ClientTest, TriesAgainUntilTheServiceIsThere) {
  Client patient({.server = Client().address(), .attempts = 1000, .backoff = milliseconds(5)});
  const Batch batch = patient.compileAsync({request});
  ASSERT_EQ(batch.answers().at(0).wait_for(milliseconds(100)), std::future_status::timeout);
  ASSERT_TRUE(Client().describe().ok());
  EXPECT_EQ(batch.answers().at(0).get().value().results(0).outcome(), v1::OUTCOME_OK);
}

TEST_F(ClientTest, ADeadlineEndsTheWaitForAnotherClientThatStartsTheDaemon) {
  Client client;
  const auto lock_file = unixSocketOf(client.address()).replace_extension(".lock");
  {
    const UniqueFd lock(open(lock_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
    const auto deadline = std::chrono::system_clock::now() + milliseconds(200);
    EXPECT_TRUE(absl::IsDeadlineExceeded(client.describe({.deadline = deadline}).status()));
  }
  EXPECT_TRUE(client.describe().ok());
}

// The status of a call whose first attempt ends as `first` says, and whose second succeeds.
absl::Status afterFirstAttempt(milliseconds patience, const Connection::Rpc& first) {
  Connection connection({.server = Client().address(), .overload_patience = patience});
  int attempts = 0;
  return connection.call(
      [&](Connection::Attempt& attempt) {
        return ++attempts == 1 ? first(attempt) : grpc::Status();
      },
      {});
}

TEST_F(ClientTest, ThePatienceWithOverloadStartsAtTheFirstRefusal) {
  const auto refuseLate = [](Connection::Attempt& attempt) {
    std::this_thread::sleep_for(milliseconds(20));
    attempt.retry_after = milliseconds(1);
    return grpc::Status(grpc::RESOURCE_EXHAUSTED, "no room for the result");
  };
  EXPECT_TRUE(afterFirstAttempt(milliseconds(10), refuseLate).ok());
}

TEST_F(ClientTest, OverloadWithoutATimeToWaitIsRetriedAndATooLargeMessageIsNot) {
  const auto after = [](const char* message) {
    return afterFirstAttempt(std::chrono::minutes(1), [&](Connection::Attempt&) {
      return grpc::Status(grpc::RESOURCE_EXHAUSTED, message);
    });
  };
  EXPECT_TRUE(after("the daemon is overloaded: it has no memory").ok());
  EXPECT_TRUE(absl::IsResourceExhausted(after("Received message larger than max")));
}

TEST_F(ClientTest, ADeadlineBoundsTheRetries) {
  Client patient({.server = Client().address(), .attempts = INT_MAX});
  const auto deadline = std::chrono::system_clock::now() + milliseconds(100);
  EXPECT_TRUE(absl::IsDeadlineExceeded(patient.compile(request, {.deadline = deadline}).status()));
}

}  // namespace
}  // namespace passmill
