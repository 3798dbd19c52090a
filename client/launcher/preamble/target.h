// The sources that one compiler compiles with the same flags, for one chip or for the host, and
// what the user's cache folder holds for them.
#pragma once

#include "client/launcher/preamble/prefix.h"
#include "client/launcher/run/runner.h"

namespace passmill::launcher {

// Fewer bytes of headers than this are read in less time than precompiling them would ever save.
inline constexpr uint64_t kManyHeaderBytes = 512 << 10;

// Precompiled headers whose facts hold.
struct Ready {
  Prefix prefix;
  Facts facts;
  cache::Preamble preamble;
};

class Target {
 public:
  Target(const Command& front_end, const Means& means);

  // What has been made of the prefix, be it a refusal.
  [[nodiscard]] std::optional<Ready> find(const Prefix& prefix) const;
  void store(const Ready& ready) const;

  // Takes Clang's file into the cache, and returns its digest. Nothing if it is not kept.
  [[nodiscard]] std::optional<Digest> keepFile(const std::filesystem::path& file) const;
  // Makes `link` lead to it. False if it is gone or damaged.
  [[nodiscard]] bool linkFile(const cache::Preamble& preamble,
                              const std::filesystem::path& link) const;

  [[nodiscard]] cache::Experience experienceOf(const cache::Preamble& preamble) const;
  void store(const cache::Preamble& preamble, const cache::Experience& experience) const;

  [[nodiscard]] cache::Sightings sightings() const;
  void store(const cache::Sightings& sightings) const;
  // The IR of a sighting, by its name, and what the front end printed.
  [[nodiscard]] std::optional<Product> irOf(const std::string& sighting) const;
  void storeIr(const std::string& sighting, const Product& product) const;

  // One command at a time precompiles for a target, and holds this meanwhile. The others wait
  // without their CPU. Empty if that took too long, or was stopped.
  [[nodiscard]] UniqueFd takeTurn() const;

 private:
  [[nodiscard]] Digest keyOf(std::string_view kind, std::string_view more) const;

  const Means& means_;
  std::string identity_;
};

// The files of a trace that may be headers or the source.
std::vector<std::string> textFilesOf(const Trace& trace);

template <typename Paths>
uint64_t bytesOfFiles(const Paths& paths) {
  uint64_t bytes = 0;
  for (const std::string& path : paths) {
    std::error_code missing;
    const uintmax_t size = std::filesystem::file_size(path, missing);
    bytes += missing ? 0 : size;
  }
  return bytes;
}

}  // namespace passmill::launcher
