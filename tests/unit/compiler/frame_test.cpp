#include "compiler/worker/frame.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "support/files.h"
#include "support/results.h"
#include "support/unique_fd.h"

namespace passmill::worker {
namespace {

struct SocketPair {
  SocketPair() {
    std::array<int, 2> fds{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, fds.data());
    near = UniqueFd(fds[0]);
    far = UniqueFd(fds[1]);
  }
  UniqueFd near;
  UniqueFd far;
};

RC_GTEST_PROP(Frame, PayloadsArriveWholeAndInOrder, (const std::vector<std::string>& payloads)) {
  SocketPair pair;
  const std::jthread writer([&] {
    for (const std::string& payload : payloads) writeFrame(pair.far.get(), payload);
    shutdown(pair.far.get(), SHUT_WR);
  });
  std::vector<std::string> received;
  while (auto frame = readFrame(pair.near.get())) received.push_back(*frame);
  RC_ASSERT(received == payloads);
}

RC_GTEST_PROP(Frame, OneThatIsCutShortIsNone, (const std::string& payload)) {
  SocketPair whole;
  writeFrame(whole.far.get(), payload);
  whole.far = UniqueFd();
  std::string bytes;
  readAll(whole.near.get(), bytes);

  SocketPair cut;
  writeAll(cut.far.get(), bytes.substr(0, *rc::gen::inRange<size_t>(0, bytes.size())));
  cut.far = UniqueFd();
  RC_ASSERT(!readFrame(cut.near.get()));
}

TEST(Frame, ALargeOneArrives) {
  const SocketPair pair;
  const std::string payload = std::string(size_t{20} << 20, 'x') + "end";
  const std::jthread writer([&] { writeFrame(pair.far.get(), payload); });
  EXPECT_TRUE(readFrame(pair.near.get()) == payload);
}

TEST(Frame, TheReaderCanGiveUp) {
  const SocketPair pair;
  const timeval tick = {.tv_sec = 0, .tv_usec = 1000};
  setsockopt(pair.near.get(), SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick);
  int asked = 0;
  EXPECT_FALSE(readFrame(pair.near.get(), [&] { return ++asked < 3; }));
  EXPECT_EQ(asked, 3);
}

TEST(Frame, WritingToADeadPeerFailsWithoutASignal) {
  SocketPair pair;
  pair.far = UniqueFd();
  EXPECT_FALSE(writeFrame(pair.near.get(), "payload"));
}

RC_GTEST_PROP(Diagnostic, WithAnyBytesSurvivesTheWire, (const std::string& message)) {
  v1::Result received;
  RC_ASSERT(received.ParseFromString(failedResult(v1::OUTCOME_ERROR, message).SerializeAsString()));
}

}  // namespace
}  // namespace passmill::worker
