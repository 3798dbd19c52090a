// Nothing is printed until the object is made. So whatever goes wrong on the way, the command can
// still run as if passmill were not there, with the compiler's own messages and exit status.
#include "client/launcher/launcher.h"

#include <csignal>

#include "client/launcher/ccache.h"
#include "client/launcher/execution.h"
#include "client/launcher/local_runs.h"
#include "client/terminal/terminal.h"
#include "support/files.h"
#include "support/temporary_folder.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

absl::Status useService(Client& client, const Settings& settings, const DriverAnswer& driver,
                        const TemporaryFolder& folder) {
  absl::StatusOr<Plan> plan = makePlan(driver, folder.path());
  if (!plan.ok()) return plan.status();
  for (DeviceStep& step : plan->devices) step.request.set_priority(settings.priority);
  if (absl::Status status = checkService(client, driver, *plan); !status.ok()) return status;
  const absl::StatusOr<std::string> printed = execute(client, *plan);
  if (printed.ok()) print(stderr, driver.warnings + *printed);
  return printed.status();
}

// Nothing, if ccache is about to run the command again.
std::optional<absl::Status> attempt(Client& client, const Settings& settings,
                                    const Command& command) {
  // It honours the same variables as Clang, but fails if $TMPDIR is set and empty.
  std::error_code unusable;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(unusable);
  const TemporaryFolder folder("passmill-cc-", unusable ? "/tmp" : parent);
  if (folder.path().empty()) return runLocally(kSystem, "cannot make a folder in $TMPDIR");
  folder.removeOnSignal();
  const absl::StatusOr<DriverAnswer> driver = askDriver(command, folder.path());
  if (!driver.ok()) return driver.status();
  const Storable storable = whatCcacheMayStore(*driver);
  if (storable != Storable::kNever) {
    absl::Status outcome = useService(client, settings, *driver, folder);
    if (outcome.ok() || storable == Storable::kAlways) return outcome;
  }
  leaveCcacheNothing(*driver);
  return std::nullopt;
}

}  // namespace

int launch(Client& client, const Settings& settings, const std::vector<std::string>& command) {
  if (command.empty() || command.front().starts_with('-')) {
    return complain(absl::InvalidArgumentError("usage: passmill cc [OPTIONS] COMPILER ARGS..."));
  }
  std::signal(SIGPIPE, SIG_IGN);
  const std::optional<absl::Status> outcome = attempt(client, settings, command);
  if (!outcome) return 0;
  const Reason& reason = reasonOf(*outcome);
  const std::string why = std::string(outcome->message()) + " [" + std::string(reason.name) + "]";
  if (!outcome->ok() && reason.is_fallback && settings.no_fallback) {
    complain(absl::FailedPreconditionError(why + "; --no-fallback forbids running it here"));
    return &reason == &kNoService ? ExitStatus::kNoService : ExitStatus::kNotCompiled;
  }
  count(*outcome);
  if (outcome->ok()) return 0;
  if (settings.verbose) print(stderr, printable("passmill: running locally: " + why + "\n"));
  const int status = become(command);
  complain(absl::NotFoundError("cannot run " + command.front() + ": " + lastError()));
  return status;
}

}  // namespace passmill::launcher
