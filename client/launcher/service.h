// The daemon, as one command of a build sees it. It may be slow, frozen or gone, and none of that
// may cost the build more than seconds: a call then fails, and the launcher does the work itself.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "passmill/client.h"
#include "passmill/v1/build.pb.h"
#include "storage/store.h"
#include "toolchain/tool.h"

namespace passmill::launcher {

struct ToolRun {
  // The tool's own exit status.
  int status = 0;
  std::string standard_output;
  std::string standard_error;
  // By ToolCall::outputs, if the status is 0.
  std::vector<std::string> outputs;
  // The service had the result, or was already working on it.
  bool cached = false;
  // How long the tool ran, when it did.
  double seconds = 0;
};

// Making one touches no file and no socket. Many threads may call it at once.
class Service {
 public:
  Service(ClientOptions options, v1::Priority priority);
  ~Service();

  // Starts to connect in the background, and starts the private daemon if that is the service.
  void wake();

  // Whether it is the user's private daemon, whose workers are on this machine's CPUs.
  [[nodiscard]] bool isPrivate() const;

  // OK if it answers and has the tool. A private daemon is given the tool. Otherwise it says why.
  absl::Status offers(const toolchain::Tool& tool);
  // Whether it answers, and no replica has the tool.
  bool lacks(const toolchain::Tool& tool);

  // A status is about the service, or a crash or a limit there. `target` is for its logs and
  // metrics.
  absl::StatusOr<ToolRun> run(const toolchain::Tool& tool, const toolchain::ToolCall& call,
                              const std::string& target, bool use_cache,
                              const std::stop_token& stop);

  // What clients of this namespace have published. Null for a private daemon, since the user's
  // own folder holds the same.
  storage::Store* published();
  bool mayPublish();

  // These are for the fleet's metrics, and do nothing with a private daemon.

  // Sends how the command ended, with all that the next two have kept.
  void count(v1::CountCommandRequest counts);
  // It makes no call. The counts wait in the cache folder for another command's.
  void countLater(const v1::CountCommandRequest& counts);
  void noteMissing(const toolchain::Tool& tool, const std::string& version);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace passmill::launcher
