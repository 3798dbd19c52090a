// Entries in an S3 bucket. Each is one object, named by the folder and its key in hexadecimal.
//
// S3 knows when an object was written, but not when it was read, and expires nothing unless the
// bucket has a rule for it. So an object that is older than the time to live is a miss, and a hit
// that has used up a tenth of that time is renewed: the server copies it onto itself.
#pragma once

#include <utility>

#include "storage/s3/client.h"

namespace passmill::storage {

class S3Store final : public Connection {
 public:
  struct Options {
    // It ends with a slash, and holds nothing but this store's objects.
    std::string folder;
    std::chrono::seconds ttl;
    std::chrono::microseconds timeout;
    // A larger object is not read. A larger entry only removes the one that it would replace.
    size_t max_entry_bytes;
  };

  S3Store(std::shared_ptr<const S3Bucket> bucket, Options options, KeepGoing keep_going)
      : options_(std::move(options)),
        s3_(std::move(bucket), options_.timeout, std::move(keep_going)) {}

  // One request for each key.
  std::vector<Lookup> get(std::span<const Digest> keys) override;
  absl::Status put(const Digest& key, Bytes bytes) override;
  absl::Status remove(std::span<const Digest> keys) override;
  absl::Status clear() override;
  std::vector<std::string> takeNamesToRenew() override { return std::exchange(to_renew_, {}); }
  absl::Status renew(std::span<const std::string> names) override;
  absl::Status ping() override;
  absl::Status tryWriting() override;

 private:
  [[nodiscard]] std::string objectOf(const Digest& key) const {
    return options_.folder + toHex(key);
  }
  Lookup read(const std::string& object);
  absl::Status deleteObjects(std::span<const std::string> objects);

  const Options options_;
  S3Client s3_;
  std::vector<std::string> to_renew_;
};

}  // namespace passmill::storage
