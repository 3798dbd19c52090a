#include "toolchain/tool.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "support/files.h"
#include "toolchain/libraries.h"

namespace passmill::toolchain {
namespace {

namespace fs = std::filesystem;

// By ToolKind.
constexpr std::array<std::string_view, 3> kNames = {"cicc", "ptxas", "clang"};

// By their names up to ".so". zlib and zstd shape only compressed debug sections, which
// checkArguments refuses.
constexpr auto kSystemLibraries = std::to_array<std::string_view>(
    {"libatomic",  "libbsd",  "libc",      "libc++",   "libc++abi",  "libdl",
     "libedit",    "libffi",  "libgcc_s",  "libiconv", "libicudata", "libicui18n",
     "libicuuc",   "liblzma", "libm",      "libmd",    "libncurses", "libncursesw",
     "libpthread", "librt",   "libstdc++", "libtinfo", "libtinfow",  "libunwind",
     "libutil",    "libxml2", "libz",      "libz3",    "libzstd"});

constexpr std::string_view kLibraryPath = "LD_LIBRARY_PATH=";
constexpr std::string_view kLibdeviceFolder = "NVVMIR_LIBRARY_DIR=";

bool isSystemLibrary(const fs::path& library) {
  const std::string file = library.filename();
  return file.starts_with("ld-") ||
         std::ranges::count(kSystemLibraries, file.substr(0, file.find(".so"))) > 0;
}

// `prefix` is the name and its equals sign.
std::string valueOf(std::string_view prefix, std::span<const std::string> environment) {
  const auto found = std::ranges::find_if(
      environment, [&](const std::string& variable) { return variable.starts_with(prefix); });
  return found == environment.end() ? "" : found->substr(prefix.size());
}

// nvcc ends the path with an empty entry, which means the working folder: a job's inputs are there.
std::string absoluteEntries(const std::string& path) {
  std::vector<std::string> entries = absl::StrSplit(path, absl::ByAnyChar(":;"));
  std::erase_if(entries, [](const std::string& entry) { return !entry.starts_with('/'); });
  return absl::StrJoin(entries, ":");
}

fs::path libdeviceFolder(const fs::path& cicc, std::span<const std::string> environment) {
  std::error_code error;
  const std::string named = valueOf(kLibdeviceFolder, environment);
  if (!named.empty()) return fs::absolute(named, error);
  return fs::canonical(cicc, error).parent_path().parent_path() / "libdevice";
}

}  // namespace

std::string_view nameOf(ToolKind kind) { return kNames.at(static_cast<size_t>(kind)); }

std::optional<ToolKind> kindNamed(std::string_view name) {
  const auto index = static_cast<size_t>(std::ranges::find(kNames, name) - kNames.begin());
  if (index == kNames.size()) return std::nullopt;
  return static_cast<ToolKind>(index);
}

absl::Status notRegistered(const Tool& tool) {
  constexpr size_t kShownDigits = 12;
  return absl::FailedPreconditionError(absl::StrCat(
      "the service has no ", std::string(nameOf(tool.kind)), " with the digest ",
      storage::toHex(tool.digest).substr(0, kShownDigits), " (passmilld --toolchain)"));
}

storage::Digest stampOf(std::span<const fs::path> files) {
  std::string stamps;
  for (const fs::path& file : files) {
    struct stat status{};
    stat(file.c_str(), &status);
    absl::StrAppend(&stamps, status.st_dev, ":", status.st_ino, ":", status.st_size, ":",
                    status.st_ctim.tv_sec, ":", status.st_ctim.tv_nsec, "\n");
  }
  return storage::hashFields({stamps});
}

absl::StatusOr<storage::Digest> digestOfFile(const fs::path& file) {
  if (const std::optional<storage::Digest> digest = storage::hashFile(file)) return *digest;
  return absl::NotFoundError("cannot read " + file.native() + ": " + lastError());
}

absl::StatusOr<Tool> identifyTool(ToolKind kind, const fs::path& program,
                                  std::span<const std::string> environment,
                                  const DigestOfFile& digest_of) {
  std::error_code error;
  Tool tool{.kind = kind, .program = fs::absolute(program, error), .files = {}};
  const std::string library_path = valueOf(kLibraryPath, environment);
  const auto libraries = librariesOf(tool.program, {std::string(kLibraryPath) + library_path});
  if (!libraries.ok()) return libraries.status();
  if (const std::string kept = absoluteEntries(library_path); !kept.empty()) {
    tool.environment.push_back(std::string(kLibraryPath) + kept);
  }

  tool.files.push_back(tool.program);
  for (const fs::path& library : *libraries) {
    (isSystemLibrary(library) ? tool.system_files : tool.files).push_back(library);
  }
  if (kind == ToolKind::kCicc) {
    const fs::path folder = libdeviceFolder(tool.program, environment);
    tool.files.push_back(folder / "libdevice.10.bc");
    tool.environment.push_back(std::string(kLibdeviceFolder) + folder.native());
  }

  tool.stamp = stampOf(tool.files);
  std::string digests;
  for (const fs::path& file : tool.files) {
    const absl::StatusOr<storage::Digest> digest = digest_of(file);
    if (!digest.ok()) return digest.status();
    digests += storage::bytesOf(*digest);
  }
  tool.digest = storage::hashFields({"tool", nameOf(kind), digests});
  return tool;
}

std::string disturbingVariable(ToolKind kind, std::span<const std::string> environment) {
  // The starts of variables, so a whole name ends with its equals sign.
  using Starts = std::vector<std::string_view>;
  static const Starts any_tool = {"LD_PRELOAD=", "LD_AUDIT=", "LD_DEBUG="};
  static const std::array<Starts, kNames.size()> by_kind = {
      Starts{"EDG_", "USR_INCLUDE=", "LIBNVVM_", "LLVM_OVERRIDE_PRODUCER=", "NV_NVVM_", "NVVM_",
             "NVVMCCWIZ="},
      Starts{"DUMP_KNOBS_TO_FILE=", "OCG_", "PTXAS_KNOBS"},
      Starts{"AS_SECURE_LOG_FILE=", "LLVM_OVERRIDE_PRODUCER="}};
  for (const std::string& variable : environment) {
    const auto starts = [&](std::string_view start) { return variable.starts_with(start); };
    const size_t equals = variable.find('=');
    if (equals + 1 < variable.size() &&
        (std::ranges::any_of(any_tool, starts) ||
         std::ranges::any_of(by_kind.at(static_cast<size_t>(kind)), starts))) {
      return variable.substr(0, equals);
    }
  }
  return "";
}

}  // namespace passmill::toolchain
