#include "toolchain/libraries.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <elf.h>
#include <fcntl.h>

#include <array>
#include <climits>
#include <cstring>

#include "support/files.h"
#include "support/process.h"
#include "support/unique_fd.h"

namespace passmill::toolchain {
namespace {

namespace fs = std::filesystem;

template <class Record>
bool readAt(int fd, uint64_t offset, Record& record) {
  return pread(fd, &record, sizeof record, static_cast<off_t>(offset)) == sizeof record;
}

// Empty for a static program.
absl::StatusOr<std::string> loaderOf(const fs::path& program) {
  const UniqueFd file(open(program.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return absl::NotFoundError("cannot read " + program.native() + ": " + lastError());
  absl::Status no_program = absl::FailedPreconditionError(
      program.native() + " is not itself a program, but a script or another kind of file");
  Elf64_Ehdr header{};
  if (!readAt(file.get(), 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_ident[EI_CLASS] != ELFCLASS64) {
    return no_program;
  }
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    if (!readAt(file.get(), header.e_phoff + (i * sizeof segment), segment)) return no_program;
    if (segment.p_type != PT_INTERP) continue;
    std::array<char, PATH_MAX> name{};
    if (pread(file.get(), name.data(), name.size() - 1, static_cast<off_t>(segment.p_offset)) <=
        0) {
      return no_program;
    }
    return name.data();
  }
  return "";
}

absl::StatusOr<std::string> askLoader(const std::string& loader, const fs::path& program,
                                      std::vector<std::string> environment) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::UnavailableError(lastError());
  const UniqueFd listing(ends[0]);
  UniqueFd theirs(ends[1]);
  Process process =
      Process::start({.arguments = {loader, "--list", program},
                      .environment = std::move(environment),
                      .descriptors = {{STDOUT_FILENO, ends[1]}, {STDERR_FILENO, ends[1]}}});
  if (!process) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot run ", loader, ", which loads ", program.native(), ": ", lastError()));
  }
  theirs = UniqueFd();
  std::string text;
  if (!readAll(listing.get(), text) || !process.wait().ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        program.native(),
        " cannot be loaded: ", absl::StripAsciiWhitespace(text.substr(0, text.find('\n')))));
  }
  return text;
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> librariesOf(const fs::path& program,
                                                  std::vector<std::string> environment) {
  std::vector<fs::path> libraries;
  const absl::StatusOr<std::string> loader = loaderOf(program);
  if (!loader.ok()) return loader.status();
  if (loader->empty()) return libraries;
  // $ORIGIN is the folder of the real file.
  std::error_code error;
  const auto listing = askLoader(*loader, fs::canonical(program, error), std::move(environment));
  if (!listing.ok()) return listing.status();

  // A line is "\tNAME => PATH (0xADDRESS)", or lacks the part up to the arrow. Others are faults.
  for (const absl::string_view whole : absl::StrSplit(*listing, '\n', absl::SkipEmpty())) {
    std::string_view line(whole.data(), whole.size());
    const size_t address = line.rfind(" (0x");
    if (line.find("not found") != std::string_view::npos && address == std::string_view::npos) {
      return absl::FailedPreconditionError(
          absl::StrCat(program.native(), " cannot be loaded: ", absl::StripAsciiWhitespace(whole)));
    }
    if (!line.starts_with('\t') || address == std::string_view::npos) continue;
    line = line.substr(1, address - 1);
    constexpr std::string_view kArrow = " => ";
    if (const size_t arrow = line.find(kArrow); arrow != std::string_view::npos) {
      line.remove_prefix(arrow + kArrow.size());
    }
    // The kernel's own has no file.
    if (line.starts_with("linux-vdso")) continue;
    if (!line.starts_with('/')) {
      return absl::FailedPreconditionError(program.native() + " loads " + std::string(line) +
                                           " from the working folder");
    }
    libraries.emplace_back(line);
  }
  return libraries;
}

}  // namespace passmill::toolchain
