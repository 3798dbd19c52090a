// Answers the questions that facts are made of (proto/cache/launcher.proto), on this machine, now.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <map>
#include <mutex>
#include <optional>

#include "cache/launcher.pb.h"
#include "client/launcher/cache/places.h"
#include "client/launcher/cache/shelf.h"
#include "client/launcher/command.h"

namespace passmill::launcher {

using cache::Fact;
using cache::Facts;

// Many threads may use it at once. A subject in a Fact has its places hidden; one in an argument
// does not.
class Inspector {
 public:
  // `digests` remembers those of large files, such as the compiler's.
  Inspector(const Places& places, Shelf digests);

  // A running program is about to ask this. Returns false if the path is a pipe, a socket or a
  // device, whose contents no fact can describe.
  bool notice(Fact::Question question, const std::string& path);

  // The fact, as it is now. It fails if the answer is not the one that a program got first.
  absl::StatusOr<Fact> settle(Fact::Question question, const std::string& subject);

  // Whether it still holds. If so, its stamp is brought up to date.
  bool confirm(Fact& fact);

  // Gives each its answer and its stamp, whatever it had. A few threads share the reading.
  void answerAll(std::span<Fact* const> facts);

  // Its SHA-256, by which the service knows a tool.
  absl::StatusOr<Digest> digestOf(const std::filesystem::path& file);

  [[nodiscard]] const Places& places() const { return places_; }

 private:
  struct Sight {
    std::string answer;
    std::string stamp;
    bool young = false;
  };

  // What is wanted of a file's contents.
  enum class Wanted : uint8_t {
    // The answer about a file that is not young is left to its stamp.
    kStamp,
    kAnswer,
    kSha256,
  };

  struct ReadOnce {
    // So that two steps do not both read a compiler.
    std::once_flag read;
    std::string bytes;
  };

  Sight look(Fact::Question question, const std::string& subject, Wanted wanted);
  std::string digestOfOldFile(const std::string& path, const std::string& stamp, off_t size,
                              bool quick);

  const Places& places_;
  const Shelf digests_;
  const Environment environment_ = ownEnvironment();

  std::mutex sights_mutex_;
  absl::flat_hash_map<std::pair<int, std::string>, Sight> first_sights_;
  std::mutex digests_mutex_;
  // By the stamp, and by whether the quick hash will do.
  std::map<std::pair<std::string, bool>, ReadOnce> digests_by_stamp_;
  ReadOnce loader_cache_;
};

// Such as "common.cuh changed", of a fact that no longer holds.
std::string describeChange(const Fact& fact, const Places& places);

bool isMissing(const Fact& fact);

}  // namespace passmill::launcher
