#pragma once

#include <map>

#include "storage/connection.h"
#include "storage/s3/bucket.h"

namespace passmill::storage {

// Sends signed requests to a bucket, over one connection that it opens when needed. For one thread.
class S3Client {
 public:
  struct Request {
    const char* method = "GET";
    // Empty for the bucket itself.
    std::string object = {};
    std::map<std::string, std::string> query = {};
    std::vector<std::string> headers = {};
    std::string_view body = {};
    // A longer reply is DATA_LOSS.
    size_t max_reply_bytes = size_t{16} << 20;
    // How many timeouts the server may take to answer.
    int timeouts = 1;
  };

  struct Reply {
    std::string body;
    // Of the object, by the server's own clock. Zero if it does not say.
    std::chrono::seconds age{};
  };

  // `timeout` is for each MiB that is sent or received.
  S3Client(std::shared_ptr<const S3Bucket> bucket, std::chrono::microseconds timeout,
           KeepGoing keep_going);

  // NOT_FOUND if there is no such object, or a refusal of room (room.h). Other faults are those of
  // a Connection. A request may be sent twice.
  absl::StatusOr<Reply> send(const Request& request);
  // How a request to copy it names an object.
  [[nodiscard]] std::string copySourceOf(const std::string& object) const;

 private:
  const std::shared_ptr<const S3Bucket> bucket_;
  const std::chrono::microseconds timeout_;
  const KeepGoing keep_going_;
  // libcurl's handle.
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace passmill::storage
