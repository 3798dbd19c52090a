#include "client/launcher/local_runs.h"

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/file.h>

#include <array>

#include "support/files.h"
#include "support/places.h"
#include "support/unique_fd.h"

namespace passmill::launcher {
namespace {

constexpr std::array kReasons = {&kNoDeviceCode, &kDiagnostics, &kLink,        &kOtherCompiler,
                                 &kNewerClang,   &kOtherPtxas,  &kRelocatable, &kUnknownFlag,
                                 &kRefused,      &kNoService,   &kSystem};
constexpr const char* kPayload = "passmill/reason";
constexpr std::string_view kServed = "served";

std::filesystem::path fileFor(std::string_view name) {
  return defaultCacheFolder() / "launcher" / name;
}

uint64_t countOf(std::string_view name) {
  constexpr size_t kMaxBytes = 32;
  uint64_t number = 0;
  return absl::SimpleAtoi(readFile(fileFor(name), kMaxBytes).value_or(""), &number) ? number : 0;
}

}  // namespace

absl::Status runLocally(const Reason& reason, const std::string& detail) {
  absl::Status status = absl::FailedPreconditionError(detail);
  status.SetPayload(kPayload,
                    absl::Cord(absl::string_view(reason.name.data(), reason.name.size())));
  return status;
}

const Reason& reasonOf(const absl::Status& status) {
  const std::string name(status.GetPayload(kPayload).value_or(absl::Cord()));
  for (const Reason* reason : kReasons) {
    if (reason->name == name) return *reason;
  }
  return kNoService;
}

// A count that cannot be kept is not worth failing a build for.
void count(const absl::Status& outcome) {
  const std::string_view name = outcome.ok() ? kServed : reasonOf(outcome).name;
  std::error_code ignored;
  std::filesystem::create_directories(fileFor(name).parent_path(), ignored);
  const UniqueFd file(open(fileFor(name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  if (!file || flock(file.get(), LOCK_EX) != 0) return;
  const std::string text = std::to_string(countOf(name) + 1) + "\n";
  if (writeAll(file.get(), text)) std::filesystem::resize_file(fileFor(name), text.size(), ignored);
}

Tally readTally() {
  Tally tally{.served = countOf(kServed), .local = {}};
  for (const Reason* reason : kReasons) {
    if (const uint64_t times = countOf(reason->name)) tally.local.emplace_back(reason, times);
  }
  return tally;
}

}  // namespace passmill::launcher
