#pragma once

#include <chrono>

#include "storage/rotating_file.h"
#include "storage/s3/aws_file.h"

namespace passmill::storage {

struct AwsKeys {
  std::string id;
  std::string secret;
  // Empty unless they are temporary.
  std::string session_token;
};

// What AWS's standard variables and files say. A variable comes before a file. Nothing else is
// asked: no metadata address, no token service and no program. For any thread.
class AwsProfile {
 public:
  struct Value {
    std::string text;
    // The variable, or the key and its profile.
    std::string source;
  };

  // Fails without keys.
  static absl::StatusOr<std::unique_ptr<AwsProfile>> open();

  // Those of a file are at most a second old. If it no longer has any, they are the last it had.
  AwsKeys keys();

  // These are as at the start, and empty if nothing sets them.
  [[nodiscard]] Value region() const;
  [[nodiscard]] Value endpoint() const;
  [[nodiscard]] Value caBundle() const;
  [[nodiscard]] Value addressingStyle() const;

 private:
  AwsProfile();

  absl::StatusOr<AwsSection> readFiles();
  [[nodiscard]] absl::StatusOr<AwsKeys> keysIn(const AwsSection& settings) const;
  [[nodiscard]] Value firstOf(std::initializer_list<const char*> variables,
                              std::initializer_list<const char*> keys) const;

  const std::string name_;
  RotatingFile credentials_;
  RotatingFile config_;
  AwsSection at_start_;
  std::mutex mutex_;
  AwsKeys keys_;
  std::chrono::steady_clock::time_point next_read_;
};

}  // namespace passmill::storage
