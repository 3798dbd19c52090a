#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "client/cli/compiled.h"

namespace passmill::cli {

// Names and writes a command's outputs. No output replaces an input or another output.
class OutputFiles {
 public:
  // `destination` is the value of -o, and may be empty.
  OutputFiles(std::string destination, std::span<const std::string> inputs, bool single_result);

  // Whether the destination can take the results, before anything is compiled.
  [[nodiscard]] absl::Status check(v1::Emit emit) const;

  // These return the path that was written.
  absl::StatusOr<std::string> write(const Compiled& compiled, v1::Emit emit);
  absl::StatusOr<std::string> writeBundle(const Compiled& first, std::string_view bundle);

 private:
  absl::StatusOr<std::filesystem::path> pathFor(const std::string& input, const std::string& target,
                                                const std::string& extension);

  const std::string destination_;
  const bool single_result_;
  const bool into_folder_;
  std::set<std::filesystem::path> taken_;
};

// Writes a file whole or not at all. "-" is standard output.
absl::Status writeOutput(const std::filesystem::path& path, std::string_view contents);

}  // namespace passmill::cli
