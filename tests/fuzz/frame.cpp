#include "compiler/worker/frame.h"

#include <sys/socket.h>

#include <array>

#include "support/files.h"
#include "support/unique_fd.h"
#include "tests/fuzz/fuzzer.h"
#include "worker/worker.pb.h"

using namespace passmill;

void fuzz(std::string_view input) {
  std::array<int, 2> fds{};
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, fds.data()) == 0);
  const UniqueFd reader(fds[0]);
  writeAll(UniqueFd(fds[1]).get(), input);
  size_t consumed = 0;
  while (const auto frame = worker::readFrame(reader.get())) {
    require(*frame == input.substr(consumed + 4, frame->size()));
    consumed += 4 + frame->size();
    worker::JobResult().ParseFromString(*frame);
  }
}
