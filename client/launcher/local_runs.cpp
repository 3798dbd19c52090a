#include "client/launcher/local_runs.h"

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/file.h>

#include <array>

#include "support/files.h"
#include "support/places.h"
#include "support/text.h"
#include "support/unique_fd.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::array kReasons = {&kNoDeviceCode, &kDiagnostics, &kLink,    &kOtherCompiler,
                                 &kFlag,         &kUntraceable, &kRefused, &kSystem};
constexpr const char* kReasonPayload = "passmill/reason";
constexpr const char* kFlagPayload = "passmill/flag";

fs::path fileFor(std::string_view name) { return defaultCacheFolder() / "launcher" / name; }

uint64_t countIn(const fs::path& file) {
  constexpr size_t kMaxBytes = 32;
  uint64_t number = 0;
  return absl::SimpleAtoi(readFile(file, kMaxBytes).value_or(""), &number) ? number : 0;
}

// A count that cannot be kept is not worth failing a build for.
void increment(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644));
  if (!file || flock(file.get(), LOCK_EX) != 0) return;
  const std::string text = std::to_string(countIn(path) + 1) + "\n";
  if (writeAll(file.get(), text)) fs::resize_file(path, text.size(), ignored);
}

std::string payloadOf(const absl::Status& status, const char* name) {
  return std::string(status.GetPayload(name).value_or(absl::Cord()));
}

}  // namespace

absl::Status runLocally(const Reason& reason, const std::string& detail, const std::string& flag) {
  absl::Status status = absl::FailedPreconditionError(detail);
  status.SetPayload(kReasonPayload,
                    absl::Cord(absl::string_view(reason.name.data(), reason.name.size())));
  status.SetPayload(kFlagPayload, absl::Cord(absl::string_view(flag)));
  return status;
}

absl::Status runLocallyFor(const std::string& flag) {
  const std::string name = flag.substr(0, flag.find('='));
  return runLocally(kFlag,
                    name == "-" ? "the command reads standard input"
                                : "what '" + name + "' does cannot be cached",
                    name);
}

const Reason& reasonNamed(std::string_view name) {
  for (const Reason* reason : kReasons) {
    if (reason->name == name) return *reason;
  }
  return kSystem;
}

const Reason& reasonOf(const absl::Status& status) {
  return reasonNamed(payloadOf(status, kReasonPayload));
}

std::string flagOf(const absl::Status& status) { return payloadOf(status, kFlagPayload); }

void countServed(bool hit) { increment(fileFor(hit ? "hits" : "served")); }

void countLocal(const absl::Status& why) {
  increment(fileFor(reasonOf(why).name));
  if (const std::string flag = flagOf(why); isMadeOf(flag, "-_#"))
    increment(fileFor("flags") / flag);
}

Tally readTally() {
  Tally tally;
  tally.hits = countIn(fileFor("hits"));
  tally.served = countIn(fileFor("served")) + tally.hits;
  for (const Reason* reason : kReasons) {
    if (const uint64_t times = countIn(fileFor(reason->name)))
      tally.local.emplace_back(reason, times);
  }
  std::error_code error;
  for (fs::directory_iterator file(fileFor("flags"), error), end; file != end;
       file.increment(error)) {
    tally.flags[validUtf8(file->path().filename().native())] = countIn(*file);
  }
  return tally;
}

}  // namespace passmill::launcher
