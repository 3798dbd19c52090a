// Sends one request through the C++ library, on a connection that is already open. Prints the
// seconds of each call.
//
//   bench-call ADDRESS REQUEST CALLS [bundle]
//
// REQUEST is a file with a serialized CompileRequest. With `bundle`, a call also joins the results.
#include <absl/synchronization/mutex.h>

#include <chrono>
#include <iostream>
#include <vector>

#include "passmill/client.h"
#include "support/files.h"

namespace {

absl::Status call(passmill::Client& client, const passmill::v1::CompileRequest& request,
                  bool bundle) {
  auto response = client.compile(request);
  if (!response.ok()) return response.status();
  passmill::v1::BundleRequest binaries;
  for (passmill::v1::Result& result : *response->mutable_results()) {
    if (result.outcome() != passmill::v1::OUTCOME_OK) return absl::UnknownError("no binary");
    passmill::v1::BundleRequest::Entry& entry = *binaries.add_entries();
    entry.set_target(result.target());
    entry.set_binary(std::move(*result.mutable_output()));
  }
  return bundle ? client.bundle(binaries).status() : absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  passmill::v1::CompileRequest request;
  if (arguments.size() < 3 ||
      !request.ParseFromString(passmill::readFile(arguments[1]).value_or(""))) {
    std::cerr << "usage: bench-call ADDRESS REQUEST CALLS [bundle]\n";
    return 2;
  }
  // Debian builds Abseil with this on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  passmill::Client client(arguments[0]);
  absl::Status status = client.stats().status();
  for (int left = std::stoi(arguments[2]); status.ok() && left > 0; --left) {
    const Clock::time_point start = Clock::now();
    status = call(client, request, arguments.size() > 3);
    std::cout << std::chrono::duration<double>(Clock::now() - start).count() << '\n';
  }
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
