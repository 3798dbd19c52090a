#include "client/launcher/cache/inspector.h"

#include <absl/strings/str_join.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <thread>

#include "client/launcher/cache/quick_hash.h"
#include "client/launcher/cache/variables.h"
#include "client/launcher/drivers/plan.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// A file system's clock may tick this slowly, so a younger file can change and keep its stamp.
constexpr time_t kYoungSeconds = 2;
// A smaller file is read sooner than its digest is looked up.
constexpr off_t kLargeBytes = 256 << 10;
constexpr unsigned kMaxReaders = 4;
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
std::string readDigest(const std::string& path, const std::string& stamp, bool quick) {
  std::optional<std::string> bytes = quick ? quickHashOfProgram(path) : std::nullopt;
  if (const std::optional<Digest> digest = bytes ? std::nullopt : storage::hashFile(path)) {
    bytes = storage::bytesOf(*digest);
  }
  struct stat status{};
  return bytes && stat(path.c_str(), &status) == 0 && stampOf(status) == stamp
             ? *std::move(bytes)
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

// The rest of the cache differs between machines that compile alike, such as by a GPU's driver.
// Each of its formats has the paths as C strings.
std::string librariesNamed(const std::string& name, const std::string& loader_cache) {
  const std::string ending = '/' + name + '\0';
  std::vector<std::string> paths;
  for (size_t at = 0; (at = loader_cache.find(ending, at)) != std::string::npos; ++at) {
    const size_t start = loader_cache.rfind('\0', at) + 1;
    paths.push_back(loader_cache.substr(start, at - start));
  }
  std::ranges::sort(paths);
  return absl::StrJoin(paths, "\n");
}

std::string digestOfArguments(const std::string& file, const Places& places) {
  std::error_code missing;
  const std::optional<std::string> text =
      fs::is_regular_file(file, missing) ? readFile(file) : std::nullopt;
  if (!text) return std::string(kMissing);
  // The words too, since one checkout's path may have a space.
  Command fields = splitWords(*text);
  fields.push_back(*text);
  for (std::string& field : fields) field = places.hide(field);
  // In another checkout, a path that has no marker would still lead here.
  if (places.areMentionedIn(fields.back())) fields.push_back(places.identity());
  return std::string(storage::bytesOf(makeKey("arguments", fields)));
}

}  // namespace

Inspector::Inspector(const Places& places, Shelf digests) : places_(places), digests_(digests) {}

Inspector::Sight Inspector::look(Fact::Question question, const std::string& subject,
                                 Wanted wanted) {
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
    case Fact::QUESTION_PROGRAM: {
      const std::vector<fs::path> found = programsNamed(subject, environment_);
      return {.answer = found.empty() ? "" : places_.hide(found.front().native()), .stamp = {}};
    }
    case Fact::QUESTION_ARGUMENTS:
      return {.answer = digestOfArguments(subject, places_), .stamp = {}};
    case Fact::QUESTION_LIBRARY:
      std::call_once(loader_cache_.read,
                     [&] { loader_cache_.bytes = readFile("/etc/ld.so.cache").value_or(""); });
      return {.answer = librariesNamed(subject, loader_cache_.bytes), .stamp = {}};
    case Fact::QUESTION_CPU:
      return {.answer = cpuIdentity(), .stamp = {}};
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
  // What is in a checkout is anyone's choice.
  const bool quick = wanted != Wanted::kSha256 && status.st_size >= kLargeBytes &&
                     subject.starts_with('/') && !places_.contain(subject);
  if (sight.young) {
    sight.answer = readDigest(subject, sight.stamp, quick);
  } else if (wanted != Wanted::kStamp) {
    sight.answer = digestOfOldFile(subject, sight.stamp, status.st_size, quick);
  }
  return sight;
}

std::string Inspector::digestOfOldFile(const std::string& path, const std::string& stamp,
                                       off_t size, bool quick) {
  const auto recallOrRead = [&] {
    if (size < kLargeBytes) return readDigest(path, stamp, quick);
    const Digest key = makeKey(quick ? "program" : "file", {&stamp, 1});
    Fact kept;
    if (!digests_.get(key, kept)) {
      kept.set_answer(readDigest(path, stamp, quick));
      if (kept.answer() != kUnreadable) digests_.put(key, kept);
    }
    return kept.answer();
  };
  std::unique_lock lock(digests_mutex_);
  ReadOnce& known = digests_by_stamp_[{stamp, quick}];
  lock.unlock();
  std::call_once(known.read, [&] { known.bytes = recallOrRead(); });
  return known.bytes;
}

bool Inspector::notice(Fact::Question question, const std::string& path) {
  const std::scoped_lock lock(sights_mutex_);
  const auto [sight, first] =
      first_sights_.try_emplace(std::pair<int, std::string>(question, path));
  if (first) sight->second = look(question, path, Wanted::kStamp);
  return question != Fact::QUESTION_CONTENTS || sight->second.answer != kSpecial;
}

absl::StatusOr<Fact> Inspector::settle(Fact::Question question, const std::string& subject) {
  Sight now = look(question, subject, Wanted::kAnswer);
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
  Sight now = look(fact.question(), subject, Wanted::kAnswer);
  if (now.answer != fact.answer()) return false;
  fact.set_stamp(now.young ? "" : std::move(now.stamp));
  return true;
}

void Inspector::answerAll(std::span<Fact* const> facts) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < facts.size(); index = next++) {
      Fact& fact = *facts[index];
      Sight now = look(fact.question(), places_.reveal(fact.subject()), Wanted::kAnswer);
      fact.set_answer(std::move(now.answer));
      fact.set_stamp(now.young ? "" : std::move(now.stamp));
    }
  };
  const auto readers =
      std::min<size_t>({kMaxReaders, std::thread::hardware_concurrency(), facts.size()});
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < readers) helpers.emplace_back(work);
  work();
}

absl::StatusOr<Digest> Inspector::digestOf(const fs::path& file) {
  notice(Fact::QUESTION_CONTENTS, file);
  const std::string bytes = look(Fact::QUESTION_CONTENTS, file, Wanted::kSha256).answer;
  if (const auto unchanged = settle(Fact::QUESTION_CONTENTS, file); !unchanged.ok()) {
    return unchanged.status();
  }
  Digest digest{};
  if (bytes.size() != digest.size()) return absl::NotFoundError(file.native() + " is not a file");
  bytes.copy(digest.data(), digest.size());
  return digest;
}

bool isMissing(const Fact& fact) { return fact.answer() == kMissing; }

std::string describeChange(const Fact& fact, const Places& places) {
  const std::string subject = places.reveal(fact.subject());
  switch (fact.question()) {
    case Fact::QUESTION_VARIABLE:
      return "$" + subject + " changed";
    case Fact::QUESTION_LIBRARY:
      return "the loader's cache has another " + subject;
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
