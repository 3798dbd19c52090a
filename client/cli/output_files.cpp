#include "client/cli/output_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <fcntl.h>

#include <algorithm>

#include "client/cli/vendors.h"
#include "support/files.h"
#include "support/text.h"
#include "support/unique_fd.h"

namespace passmill::cli {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : real;
}

bool isFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

absl::Status cannotWrite(const fs::path& path, const std::string& cause) {
  return absl::FailedPreconditionError("cannot write " + path.native() + ": " + cause);
}

absl::Status makeFolder(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  return error ? cannotWrite(folder, error.message()) : absl::OkStatus();
}

std::string extensionFor(v1::Vendor vendor, v1::Emit emit) {
  if (emit == v1::EMIT_LLVM) return ".opt.ll";
  if (emit == v1::EMIT_MLIR) return ".opt.mlir";
  if (emit == v1::EMIT_KERNELS) return ".kernels";
  return emit == v1::EMIT_ASM ? factsOf(vendor).assembly : factsOf(vendor).binary;
}

// A kernel's name may be anything, and of any length.
std::string fileNameFor(const std::string& kernel) {
  constexpr size_t kMaxBytes = 200;
  std::string name;
  for (const unsigned char c : kernel) {
    const bool plain = c >= ' ' && c != '/' && c != '%' && c != 0x7F && (c != '.' || !name.empty());
    name += plain ? std::string(1, static_cast<char>(c)) : absl::StrFormat("%%%02X", c);
  }
  if (name.size() <= kMaxBytes) return name;
  return absl::StrCat(validUtf8(name.substr(0, kMaxBytes)), "-",
                      absl::Hex(std::hash<std::string>()(kernel), absl::kZeroPad16));
}

absl::Status writeKernels(const fs::path& folder, const v1::Result& result) {
  absl::Status status = makeFolder(folder);
  const std::string_view binaries = result.output();
  for (const v1::Kernel& kernel : result.kernels()) {
    if (!status.ok()) break;
    status = writeOutput(
        folder / (fileNameFor(kernel.name()) + extensionFor(result.vendor(), v1::EMIT_BINARY)),
        binaries.substr(kernel.binary().offset(), kernel.binary().size()));
  }
  return status;
}

}  // namespace

absl::Status writeOutput(const fs::path& path, std::string_view contents) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  bool written = false;
  if (path == "-" || path == "/dev/stdout") {
    written = writeAll(STDOUT_FILENO, contents);
  } else if (fs::exists(status) && !fs::is_regular_file(status)) {
    // A device or a pipe must stay what it is.
    const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    written = fd && writeAll(fd.get(), contents);
  } else {
    written = replaceFile(resolved(path), contents, 0666);
  }
  return written ? absl::OkStatus() : cannotWrite(path, lastError());
}

OutputFiles::OutputFiles(std::string destination, std::span<const std::string> inputs,
                         bool single_result)
    : destination_(std::move(destination)),
      single_result_(single_result),
      into_folder_(destination_ != "/dev/null" &&
                   (!single_result || destination_.empty() || destination_.ends_with('/') ||
                    isFolder(destination_))) {
  for (const std::string& input : inputs) {
    if (input != "-") taken_.insert(resolved(input));
  }
}

absl::Status OutputFiles::check(v1::Emit emit) const {
  if (destination_.empty() || destination_ == "/dev/null") return absl::OkStatus();
  if (taken_.contains(resolved(destination_))) {
    return absl::InvalidArgumentError("the output " + destination_ + " would replace an input");
  }
  std::error_code error;
  if ((into_folder_ || emit == v1::EMIT_KERNELS) &&
      (destination_ == "-" || (fs::exists(destination_, error) && !isFolder(destination_)))) {
    return absl::InvalidArgumentError("there are several outputs, so -o must be a folder, and " +
                                      destination_ + " is not");
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> OutputFiles::pathFor(const std::string& input, const std::string& target,
                                              const std::string& extension) {
  if (!into_folder_) return fs::path(destination_);
  if (absl::Status made = makeFolder(destination_); !made.ok()) return made;
  std::string stem = input == "-" ? "stdin" : fs::path(input).stem();
  // To make, a colon ends a file's name.
  std::string suffix = target.empty() ? "" : "." + target;
  std::ranges::replace_if(suffix, [](char c) { return c == ':' || c == '/'; }, '_');
  if (stem.ends_with(suffix)) stem.resize(stem.size() - suffix.size());
  for (int copy = 1;; ++copy) {
    fs::path path = fs::path(destination_) /
                    absl::StrCat(stem, copy > 1 ? absl::StrCat("-", copy) : "", suffix, extension);
    if (taken_.insert(resolved(path)).second) return path;
  }
}

absl::StatusOr<std::string> OutputFiles::write(const Compiled& compiled, v1::Emit emit) {
  const v1::Result& result = compiled.result;
  // A folder that was given for one result's kernels is that result's.
  const auto path =
      emit == v1::EMIT_KERNELS && single_result_ && !destination_.empty()
          ? fs::path(destination_)
          : pathFor(compiled.input, result.target(), extensionFor(result.vendor(), emit));
  if (!path.ok()) return path.status();
  absl::Status status = emit == v1::EMIT_KERNELS && *path != "/dev/null"
                            ? writeKernels(*path, result)
                            : writeOutput(*path, result.output());
  if (!status.ok()) return status;
  return path->native();
}

absl::StatusOr<std::string> OutputFiles::writeBundle(const Compiled& first,
                                                     std::string_view bundle) {
  const auto path = pathFor(first.input, "", factsOf(first.result.vendor()).bundle);
  if (!path.ok()) return path.status();
  if (absl::Status status = writeOutput(*path, bundle); !status.ok()) return status;
  return path->native();
}

}  // namespace passmill::cli
