#include "client/launcher/cache/inspector.h"

#include <absl/strings/str_join.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// A file system's clock may tick this slowly, so a younger file can change and keep its stamp.
constexpr time_t kYoungSeconds = 2;
// A smaller file is read sooner than its digest is looked up.
constexpr off_t kLargeBytes = 256 << 10;
constexpr std::string_view kMissing = "missing";
constexpr std::string_view kSpecial = "special";
constexpr std::string_view kUnreadable = "unreadable";

std::string_view kindOf(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) return "folder";
  if (!S_ISREG(status.st_mode)) return kSpecial;
  return (status.st_mode & 0111) != 0 ? "program" : "file";
}

// No program can set the time of the last change.
std::string stampOf(const struct stat& status) {
  const std::array<int64_t, 7> fields = {static_cast<int64_t>(status.st_dev),
                                         static_cast<int64_t>(status.st_ino),
                                         status.st_size,
                                         status.st_mtim.tv_sec,
                                         status.st_mtim.tv_nsec,
                                         status.st_ctim.tv_sec,
                                         status.st_ctim.tv_nsec};
  return {reinterpret_cast<const char*>(fields.data()), sizeof fields};
}

// Unreadable, too, if the file no longer has that stamp afterwards.
std::string readDigest(const std::string& path, const std::string& stamp) {
  const std::optional<Digest> digest = storage::hashFile(path);
  struct stat status{};
  return digest && stat(path.c_str(), &status) == 0 && stampOf(status) == stamp
             ? std::string(storage::bytesOf(*digest))
             : std::string(kUnreadable);
}

std::string digestOfNames(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return error ? std::string(kMissing) : digestOfBytes(absl::StrJoin(names, "/"));
}

std::string digestOfVariable(const Environment& environment, const std::string& name,
                             const Places& places) {
  const auto found = std::ranges::find_if(
      environment, [start = name + '='](const auto& one) { return one.starts_with(start); });
  return found == environment.end() ? "" : digestOfBytes(places.hide(*found));
}

}  // namespace

Inspector::Inspector(const Places& places, Shelf digests) : places_(places), digests_(digests) {}

Inspector::Sight Inspector::look(Fact::Question question, const std::string& subject, bool read) {
  std::error_code no_link;
  switch (question) {
    case Fact::QUESTION_NAMES:
      return {.answer = digestOfNames(subject), .stamp = {}};
    case Fact::QUESTION_LINK:
      return {.answer = fs::read_symlink(subject, no_link), .stamp = {}};
    case Fact::QUESTION_REAL_PATH:
      return {.answer = places_.hide(fs::canonical(subject, no_link).native()), .stamp = {}};
    case Fact::QUESTION_VARIABLE:
      return {.answer = digestOfVariable(environment_, subject, places_), .stamp = {}};
    case Fact::QUESTION_PLACE:
      return {.answer = places_.identity(), .stamp = {}};
    case Fact::QUESTION_TERMINAL:
      return {
          .answer = isatty(STDERR_FILENO) != 0 ? "TERM=" + variableIn(environment_, "TERM") : "",
          .stamp = {}};
    default:
      break;
  }
  struct stat status{};
  if (stat(subject.c_str(), &status) != 0) return {.answer = std::string(kMissing), .stamp = {}};
  if (question != Fact::QUESTION_CONTENTS || !S_ISREG(status.st_mode)) {
    return {.answer = std::string(kindOf(status)), .stamp = {}};
  }
  Sight sight{.answer = {},
              .stamp = stampOf(status),
              .young = status.st_ctime + kYoungSeconds >= std::time(nullptr)};
  if (sight.young) {
    sight.answer = readDigest(subject, sight.stamp);
  } else if (read) {
    sight.answer = digestOfOldFile(subject, sight.stamp, status.st_size);
  }
  return sight;
}

std::string Inspector::digestOfOldFile(const std::string& path, const std::string& stamp,
                                       off_t size) {
  const std::scoped_lock lock(digests_mutex_);
  std::string& digest = digests_by_stamp_[stamp];
  if (!digest.empty()) return digest;
  if (size < kLargeBytes) return digest = readDigest(path, stamp);
  const Digest key = makeKey("file", {&stamp, 1});
  Fact known;
  if (!digests_.get(key, known)) {
    known.set_answer(readDigest(path, stamp));
    if (known.answer() != kUnreadable) digests_.put(key, known);
  }
  return digest = known.answer();
}

bool Inspector::notice(Fact::Question question, const std::string& path) {
  const std::scoped_lock lock(sights_mutex_);
  const auto [sight, first] =
      first_sights_.try_emplace(std::pair<int, std::string>(question, path));
  if (first) sight->second = look(question, path, /*read=*/false);
  return question != Fact::QUESTION_CONTENTS || sight->second.answer != kSpecial;
}

absl::StatusOr<Fact> Inspector::settle(Fact::Question question, const std::string& subject) {
  Sight now = look(question, subject, /*read=*/true);
  Fact fact;
  fact.set_question(question);
  fact.set_subject(places_.hide(subject));
  const std::scoped_lock lock(sights_mutex_);
  const Sight& first =
      first_sights_.try_emplace(std::pair<int, std::string>(question, subject), now).first->second;
  const bool left_to_stamp = first.answer.empty() && !first.stamp.empty();
  if (first.stamp != now.stamp || (first.answer != now.answer && !left_to_stamp) ||
      now.answer == kUnreadable) {
    return absl::AbortedError(subject + " changed during the compile, or cannot be read");
  }
  fact.set_answer(std::move(now.answer));
  if (!now.young) fact.set_stamp(std::move(now.stamp));
  return fact;
}

bool Inspector::confirm(Fact& fact) {
  const std::string subject = places_.reveal(fact.subject());
  if (struct stat status{}; !fact.stamp().empty() && stat(subject.c_str(), &status) == 0 &&
                            stampOf(status) == fact.stamp()) {
    return true;
  }
  Sight now = look(fact.question(), subject, /*read=*/true);
  if (now.answer != fact.answer()) return false;
  fact.set_stamp(now.young ? "" : std::move(now.stamp));
  return true;
}

absl::StatusOr<Digest> Inspector::digestOf(const fs::path& file) {
  const absl::StatusOr<Fact> fact = settle(Fact::QUESTION_CONTENTS, file);
  if (!fact.ok()) return fact.status();
  Digest digest{};
  if (fact->answer().size() != digest.size()) {
    return absl::NotFoundError(file.native() + " is not a file");
  }
  fact->answer().copy(digest.data(), digest.size());
  return digest;
}

bool isMissing(const Fact& fact) { return fact.answer() == kMissing; }

std::string describeChange(const Fact& fact, const Places& places) {
  const std::string subject = places.reveal(fact.subject());
  switch (fact.question()) {
    case Fact::QUESTION_VARIABLE:
      return "$" + subject + " changed";
    case Fact::QUESTION_PLACE:
      return "the result holds the path of another checkout";
    case Fact::QUESTION_TERMINAL:
      return "its messages were written for another terminal";
    default:
      std::error_code error;
      if (isMissing(fact)) return subject + " is new";
      return subject + (fs::exists(subject, error) ? " changed" : " is gone");
  }
}

}  // namespace passmill::launcher
