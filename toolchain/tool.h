// A tool is a program of a user's compiler that the service can run for them: cicc, ptxas or
// Clang's back end. Both sides know it by a digest of its bytes, wherever it is installed.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/digest.h"

namespace passmill::toolchain {

enum class ToolKind : uint8_t { kCicc, kPtxas, kClang };

struct Tool {
  ToolKind kind = ToolKind::kCicc;
  // Absolute.
  std::filesystem::path program;
  // All that went into the digest: the program, its libraries apart from the system's own C and C++
  // run time, and for cicc libdevice.
  std::vector<std::filesystem::path> files;
  storage::Digest digest{};
  // What else it loads: the run time, and libraries that cannot shape code, such as libxml2. They
  // are not in the digest, so one toolchain is the same on two distributions.
  std::vector<std::filesystem::path> system_files = {};
  // The variables with which it finds these files from any folder, as NAME=VALUE.
  std::vector<std::string> environment = {};
  // stampOf(files), from before they were read. While it holds, so does the digest.
  storage::Digest stamp{};
};

// What a service that lacks the tool says, as a FAILED_PRECONDITION.
absl::Status notRegistered(const Tool& tool);

// Changes whenever one of the files is written, replaced or removed. It reads none of them.
storage::Digest stampOf(std::span<const std::filesystem::path> files);

// "cicc", "ptxas" or "clang".
std::string_view nameOf(ToolKind kind);
std::optional<ToolKind> kindNamed(std::string_view name);

// The digest of a file's contents, as storage::hashFields({contents}). The caller may remember it.
using DigestOfFile = std::function<absl::StatusOr<storage::Digest>(const std::filesystem::path&)>;
// Reads the file each time.
absl::StatusOr<storage::Digest> digestOfFile(const std::filesystem::path& file);

// `environment` is the one that the program would run in, which chooses its libraries and
// libdevice. It fails for a program that is not itself the tool, such as a script.
absl::StatusOr<Tool> identifyTool(ToolKind kind, const std::filesystem::path& program,
                                  std::span<const std::string> environment,
                                  const DigestOfFile& digest_of);

// One run of a tool, in an empty folder. Files have plain names, without a folder, and the
// arguments name them so.
struct ToolCall {
  struct File {
    std::string name;
    std::string contents;
  };
  // Without the program.
  std::vector<std::string> arguments;
  std::vector<File> inputs;
  std::vector<std::string> outputs;
};

// OK if the result of such a call depends on nothing but the tool, the arguments and the inputs,
// and it touches only `files`: then it may run on the service. Otherwise the error names the
// argument.
absl::Status checkArguments(ToolKind kind, std::span<const std::string> arguments,
                            std::span<const std::string> files);

// The same for a whole call. It also passes cicc's -generate-line-info, if the preprocessed source
// names all its files by their full paths: cicc completes any other with the working folder.
absl::Status checkCall(ToolKind kind, const ToolCall& call);

// The name of a variable that would make the tool act otherwise than on the service, or nothing.
std::string disturbingVariable(ToolKind kind, std::span<const std::string> environment);

}  // namespace passmill::toolchain
