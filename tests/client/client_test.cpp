// The library against a real private daemon.
#include "client/client.h"

#include <gtest/gtest.h>

#include <future>

#include "tests/scratch_folder.h"

namespace passmill {
namespace {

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

  ScratchFolder folder;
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

TEST_F(ClientTest, OutlivesItsPrivateDaemon) {
  Client client;
  const std::string before = client.compile(request).value().results(0).output();
  EXPECT_TRUE(Client().stop().value());
  const v1::Result after = client.compile(request, [](const auto&) {}).value().results(0);
  EXPECT_TRUE(after.cached());
  EXPECT_EQ(after.output(), before);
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

}  // namespace
}  // namespace passmill
