#include "server/schedule/result_cache.h"

#include <gmock/gmock.h>

#include "support/files.h"
#include "support/temporary_folder.h"
#include "tests/unit/storage/entries.h"
#include "tests/unit/storage/redis_server.h"

namespace passmill::server {
namespace {

using storage::key;
using testing::ElementsAre;

class Tiers : public storage::WithRedis {
 protected:
  enum class Shared : uint8_t { kNo, kYes };

  // A daemon's cache, as at its start.
  struct Daemon {
    explicit Daemon(const Settings& settings)
        : cache(settings, SharedCache::open(settings, metrics).value(), metrics) {}

    void store(const char* name) {
      cache::Entry entry;
      entry.set_passes(name);
      cache.store(key(name), entry, cache.epoch());
    }

    // Where each came from.
    std::vector<std::optional<Source>> find(const std::vector<std::string>& names) {
      std::vector<storage::Digest> keys(names.size());
      for (size_t i = 0; i < names.size(); ++i) keys[i] = key(names[i]);
      std::vector<std::optional<Source>> sources;
      for (const std::optional<Cache::Hit>& hit : cache.find(keys)) {
        EXPECT_TRUE(!hit || hit->entry.passes() == names.at(sources.size()));
        sources.push_back(hit ? std::optional(hit->source) : std::nullopt);
      }
      return sources;
    }

    Metrics metrics;
    Cache cache;
  };

  [[nodiscard]] Daemon start(const char* machine, Shared shared) const {
    Settings settings;
    settings.cache_dir = folder.path() / machine;
    if (shared == Shared::kYes) {
      settings.shared_cache = "redis://:" + address().password + "@" + address().host + ":" +
                              std::to_string(address().port);
      settings.shared_cache_secret_file = folder.path() / "secret";
      settings.shared_cache_timeout_seconds = kPatience.count();
      EXPECT_TRUE(replaceFile(settings.shared_cache_secret_file, "the secret of a fleet", 0600));
    }
    return Daemon(settings);
  }

  [[nodiscard]] std::filesystem::path fileOf(const char* machine, const char* name) const {
    const std::string hex = storage::toHex(key(name));
    return folder.path() / machine / "v1" / hex.substr(0, 2) / hex;
  }

  const TemporaryFolder folder;
};

TEST_F(Tiers, ABatchTakesEachKeyFromTheFirstTierThatHasItAndFillsThoseBefore) {
  start("there", Shared::kYes).store("shared");
  start("here", Shared::kNo).store("disk");
  Daemon daemon = start("here", Shared::kYes);
  daemon.store("memory");
  EXPECT_THAT(daemon.find({"shared", "absent", "memory", "disk"}),
              ElementsAre(Source::kShared, std::nullopt, Source::kMemory, Source::kDisk));
  EXPECT_THAT(daemon.find({"shared", "disk"}), ElementsAre(Source::kMemory, Source::kMemory));
  EXPECT_THAT(start("here", Shared::kNo).find({"shared"}), ElementsAre(Source::kDisk));
  EXPECT_THAT(start("there", Shared::kYes).find({"disk"}), ElementsAre(std::nullopt));
}

TEST_F(Tiers, ADamagedFileIsCountedOnceAndMendedFromTheSharedTier) {
  start("here", Shared::kYes).store("shared");
  start("here", Shared::kNo).store("local");
  const std::optional<std::string> whole = readFile(fileOf("here", "shared"));
  for (const char* name : {"shared", "local"})
    std::filesystem::resize_file(fileOf("here", name), 45);
  Daemon daemon = start("here", Shared::kYes);
  EXPECT_THAT(daemon.find({"local", "shared"}), ElementsAre(std::nullopt, Source::kShared));
  EXPECT_THAT(daemon.find({"local"}), ElementsAre(std::nullopt));
  EXPECT_EQ(daemon.metrics.stats().cache_faults(), 2);
  EXPECT_EQ(readFile(fileOf("here", "shared")), whole);
}

}  // namespace
}  // namespace passmill::server
