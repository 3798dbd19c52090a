// Answers the questions that facts are made of (proto/cache/launcher.proto), on this machine, now.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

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

  absl::StatusOr<Digest> digestOf(const std::filesystem::path& file);

  [[nodiscard]] const Places& places() const { return places_; }

 private:
  struct Sight {
    std::string answer;
    std::string stamp;
    bool young = false;
  };

  // Without `read`, the answer about a file that is not young is left to its stamp.
  Sight look(Fact::Question question, const std::string& subject, bool read);
  std::string digestOfOldFile(const std::string& path, const std::string& stamp, off_t size);

  const Places& places_;
  const Shelf digests_;
  const Environment environment_ = ownEnvironment();

  std::mutex sights_mutex_;
  absl::flat_hash_map<std::pair<int, std::string>, Sight> first_sights_;
  // Held while a file is read, so that two steps do not both read a compiler.
  std::mutex digests_mutex_;
  absl::flat_hash_map<std::string, std::string> digests_by_stamp_;
};

// Such as "common.cuh changed", of a fact that no longer holds.
std::string describeChange(const Fact& fact, const Places& places);

bool isMissing(const Fact& fact);

}  // namespace passmill::launcher
