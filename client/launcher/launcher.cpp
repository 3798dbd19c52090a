// Nothing is printed until the steps have ended. So whatever goes wrong on the way, the command can
// still run as if passmill were not there, with the compiler's own messages and exit status.
#include "client/launcher/launcher.h"

#include <csignal>

#include "client/launcher/compilation.h"
#include "client/launcher/local_runs.h"
#include "client/launcher/neighbours.h"
#include "client/terminal/terminal.h"
#include "storage/disk_store.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/places.h"
#include "support/quantities.h"

namespace passmill::launcher {
namespace {

constexpr uint64_t kDefaultCacheBytes = uint64_t{10} << 30;

storage::DiskStore openCache(uint64_t capacity) {
  return {defaultCacheFolder() / "builds", capacity, storage::DiskStore::Trim::kInPut};
}

absl::StatusOr<uint64_t> cacheCapacity() {
  const std::string text = settingVariable("PASSMILL_CACHE_SIZE");
  const std::optional<uint64_t> bytes = text.empty() ? kDefaultCacheBytes : parseSize(text);
  if (bytes) return *bytes;
  return absl::InvalidArgumentError("PASSMILL_CACHE_SIZE is '" + text +
                                    "': expected a size such as 10G");
}

int runUnchanged(const Command& command, bool without_caches) {
  const int status = become(command, without_caches);
  complain(absl::NotFoundError("cannot run " + command.front() + ": " + lastError()));
  return status;
}

void tell(const Settings& settings, const Report& report) {
  if (settings.verbose) print(stderr, inWords(report));
  if (settings.report_file.empty()) return;
  // The object is made, so a report that cannot be written does not fail the build.
  if (const absl::Status written = appendReport(settings.report_file, report); !written.ok()) {
    complain(written);
  }
}

}  // namespace

int launch(const Settings& settings, const std::vector<std::string>& command) {
  if (command.empty() || command.front().starts_with('-')) {
    return complain(absl::InvalidArgumentError("usage: passmill cc [OPTIONS] COMPILER ARGS..."));
  }
  const auto start = std::chrono::steady_clock::now();
  const Invocation invocation = findCompiler(command);
  if (startsLauncher(invocation.compiler)) {
    return runUnchanged(invocation.compiler, /*without_caches=*/false);
  }
  spoilSccachesKey(invocation.compiler);
  if (isNested() || invocation.compiler.front().find('/') == std::string::npos) {
    return runUnchanged(invocation.typed, /*without_caches=*/false);
  }
  const absl::StatusOr<uint64_t> capacity = cacheCapacity();
  if (!capacity.ok()) return complain(capacity.status());
  std::signal(SIGPIPE, SIG_IGN);
  storage::DiskStore cache = openCache(*capacity);
  Service service(settings.service, settings.priority);

  Report report;
  const absl::StatusOr<Served> served =
      compile(invocation.compiler, settings.no_cache ? nullptr : &cache, service, report);
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (served.ok() && served->left_to_ccache) return 0;
  if (served.ok()) {
    print(stdout, served->messages.standard_output);
    print(stderr, served->messages.standard_error);
    countServed(report.outcome == Outcome::kHit);
    if (report.outcome == Outcome::kHit && !report.from_fleet) {
      service.countLater(countsOf(report));
    } else {
      service.count(countsOf(report));
    }
    tell(settings, report);
    return report.status;
  }

  const Reason& reason = reasonOf(served.status());
  report.outcome = Outcome::kLocal;
  report.reason = std::string(served.status().message());
  report.kind = reason.name;
  report.flag = flagOf(served.status());
  if (reason.is_fallback && settings.no_fallback) {
    complain(absl::FailedPreconditionError(report.reason + " [" + std::string(reason.name) +
                                           "]; --no-fallback forbids running it here"));
    return ExitStatus::kNotCompiled;
  }
  const bool of_gpu = &reason != &kNoDeviceCode && &reason != &kOtherCompiler && &reason != &kLink;
  if (of_gpu && has(command, "-o") && !has(command, "-E") && isBehindCcache()) {
    leaveCcacheNothing(valueOf(command, "-o"));
    return 0;
  }
  countLocal(served.status());
  if (&reason != &kNoDeviceCode) service.count(countsOf(report));
  tell(settings, report);
  return runUnchanged(of_gpu ? invocation.compiler : invocation.typed, of_gpu);
}

absl::Status clearCache() { return openCache(kDefaultCacheBytes).clear(); }

}  // namespace passmill::launcher
