#pragma once

#include "storage/s3/aws_profile.h"
#include "storage/tls/client_tls.h"

namespace passmill::storage {

// Where a bucket is and how to get in, for all the clients of it.
struct S3Bucket {
  // By AWS's variables and files. It sends nothing.
  static absl::StatusOr<std::shared_ptr<const S3Bucket>> locate(const std::string& name);

  std::string name;
  // Such as https://NAME.s3.eu-west-1.amazonaws.com, or http://127.0.0.1:8333/NAME.
  std::string url;
  // A proxy's loopback is not ours.
  bool is_loopback = false;
  std::string region;
  std::unique_ptr<AwsProfile> profile;
  // Null without TLS.
  std::shared_ptr<ClientTls> tls;
};

}  // namespace passmill::storage
