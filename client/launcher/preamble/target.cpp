#include "client/launcher/preamble/target.h"

#include <absl/strings/match.h>
#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "client/launcher/preamble/lines.h"
#include "partition/stable_hash.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Only a command that was suspended holds its turn for longer.
constexpr auto kLongestWait = 120s;
constexpr auto kPause = 10ms;

}  // namespace

Target::Target(const Command& front_end, const Means& means) : means_(means) {
  Command fields = sharedWordsOf(front_end);
  fields.insert(fields.end(), means.workshop.context.begin(), means.workshop.context.end());
  // Clang's file holds full paths, so it serves one checkout.
  fields.push_back(means.inspector.places().identity());
  identity_ = storage::bytesOf(makeKey("target", fields));
}

Digest Target::keyOf(std::string_view kind, std::string_view more) const {
  return makeKey(kind, std::array{identity_, std::string(more)});
}

std::optional<Ready> Target::find(const Prefix& prefix) const {
  absl::StatusOr<Remembered> found = means_.memo.find(keyOf("preamble", prefix.identity()));
  if (!found.ok()) return std::nullopt;
  return Ready{prefix, std::move(found->facts), std::move(*found->product.mutable_preamble())};
}

void Target::store(const Ready& ready) const {
  Remembered made{.facts = ready.facts, .product = {}};
  *made.product.mutable_preamble() = ready.preamble;
  means_.memo.store(keyOf("preamble", ready.prefix.identity()), made);
}

// The entry is not packed, so that Clang can map it. Its key is its checksum.
std::optional<Digest> Target::keepFile(const fs::path& file) const {
  std::optional<std::string> contents = readFile(file, storage::kMaxEntryBytes + 1);
  if (!contents || contents->size() > storage::kMaxEntryBytes) return std::nullopt;
  const Digest digest = storage::hashFields({*contents});
  storage::DiskStore& disk = *means_.workshop.disk;
  std::error_code missing;
  if (!disk.put(digest, storage::share(*std::move(contents))).ok() ||
      !fs::exists(disk.pathOf(digest), missing)) {
    return std::nullopt;
  }
  return digest;
}

bool Target::linkFile(const cache::Preamble& preamble, const fs::path& link) const {
  const Digest digest = storage::digestFromHex(preamble.file()).value_or(Digest());
  storage::DiskStore& disk = *means_.workshop.disk;
  std::error_code error;
  const fs::path file = fs::absolute(disk.pathOf(digest), error);
  if (!fs::is_regular_file(file, error) || storage::hashFile(file) != digest) return false;
  disk.touch(digest);
  fs::create_directories(link.parent_path(), error);
  fs::remove(link, error);
  fs::create_symlink(file, link, error);
  return !error;
}

cache::Experience Target::experienceOf(const cache::Preamble& preamble) const {
  cache::Experience experience;
  if (!means_.memo.own().get(keyOf("experience", preamble.file()), experience)) experience.Clear();
  return experience;
}

void Target::store(const cache::Preamble& preamble, const cache::Experience& experience) const {
  means_.memo.own().put(keyOf("experience", preamble.file()), experience);
}

cache::Sightings Target::sightings() const {
  cache::Sightings sightings;
  if (!means_.memo.own().get(keyOf("sightings", ""), sightings)) sightings.Clear();
  return sightings;
}

void Target::store(const cache::Sightings& sightings) const {
  means_.memo.own().put(keyOf("sightings", ""), sightings);
}

std::optional<Product> Target::irOf(const std::string& sighting) const {
  Product product;
  if (!means_.memo.own().get(keyOf("IR", sighting), product) || product.files_size() != 1)
    return std::nullopt;
  return product;
}

void Target::storeIr(const std::string& sighting, const Product& product) const {
  means_.memo.own().put(keyOf("IR", sighting), product);
}

UniqueFd Target::takeTurn() const {
  const fs::path file = means_.workshop.disk->root() / "turns";
  UniqueFd turns(
      open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  // Each target has a byte of the one file.
  struct flock byte{.l_type = F_WRLCK,
                    .l_whence = SEEK_SET,
                    .l_start = static_cast<off_t>(partition::stableHash(identity_) >> 33),
                    .l_len = 1,
                    .l_pid = 0};
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (turns && fcntl(turns.get(), F_OFD_SETLK, &byte) != 0) {
    if (errno != EAGAIN || means_.stop.stop_requested() ||
        std::chrono::steady_clock::now() > deadline) {
      return {};
    }
    means_.cpu.release();
    std::this_thread::sleep_for(kPause);
  }
  return turns;
}

std::vector<std::string> textFilesOf(const Trace& trace) {
  std::vector<std::string> files;
  for (const auto& [question, path] : trace.questions) {
    const std::string name = fs::path(path).filename();
    const auto isIt = [&](const Started& started) {
      return path == started.program ||
             (!started.arguments.empty() && path == started.arguments[0]);
    };
    if (question == Fact::QUESTION_CONTENTS && !name.ends_with(".bc") && !name.ends_with(".so") &&
        !absl::StrContains(name, ".so.") && std::ranges::none_of(trace.started, isIt)) {
      files.push_back(path);
    }
  }
  return files;
}

}  // namespace passmill::launcher
