#include "client/launcher/run/linked_headers.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

struct Includes {
  // To look for in every folder of the search path.
  absl::flat_hash_set<std::string> names;
  // Beside the file that includes them.
  absl::flat_hash_set<std::string> paths;
};

// It also takes those that the preprocessor skips. False if there is no such file.
bool scan(const fs::path& file, Includes& includes) {
  constexpr size_t kHeadBytes = 4096;
  const UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  if (!fd || !readAll(fd.get(), text, kHeadBytes)) return false;
  // A program or a library.
  if (text.find('\0') != std::string::npos || !readAll(fd.get(), text)) return true;
  for (size_t at = text.find('#'); at != std::string::npos; at = text.find('#', at + 1)) {
    const size_t word = std::min(text.find_first_not_of(" \t", at + 1), text.size());
    if (text.compare(word, 7, "include") != 0) continue;
    const size_t open = text.find_first_of("<\"\n", word);
    if (open == std::string::npos || text[open] == '\n') continue;
    const std::string name =
        text.substr(open + 1, text.find_first_of(">\"\n", open + 1) - open - 1);
    includes.names.insert(name);
    if (text[open] == '"') includes.paths.insert(file.parent_path() / name);
  }
  return true;
}

absl::flat_hash_set<std::string> entriesOf(const std::string& folder) {
  absl::flat_hash_set<std::string> names = {".", ".."};
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  return names;
}

}  // namespace

void addLinkedHeaders(Trace& trace) {
  if (!trace.resolves_headers_since) return;
  const Trace::Time start = *trace.resolves_headers_since;
  std::error_code error;
  // The compiler has checked each folder of its search path. Each maps to its real path.
  std::map<std::string, std::string> folders;
  Includes includes;
  absl::flat_hash_set<std::string> opened;
  std::vector<std::string> missing;
  for (const auto& [question, path] : trace.questions) {
    if (question == Fact::QUESTION_KIND && fs::is_directory(path, error)) {
      folders[path] = fs::canonical(path, error);
    } else if (question == Fact::QUESTION_CONTENTS) {
      opened.insert(path);
      if (!scan(path, includes)) missing.push_back(path);
    }
  }
  // These show the names that come from a macro, or from -include.
  for (const std::string& path : missing) {
    for (const auto& [folder, real] : folders) {
      if (path.starts_with(folder + '/')) includes.names.insert(path.substr(folder.size() + 1));
    }
  }

  const auto consider = [&](const std::string& path, const std::string& without_links) {
    struct stat status{};
    if (opened.contains(path) || opened.contains(without_links) ||
        lstat(path.c_str(), &status) != 0 || fs::canonical(path, error) == without_links) {
      return;
    }
    trace.questions.emplace(Fact::QUESTION_REAL_PATH, path);
    if (Trace::Time(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) > start) {
      trace.doubt = path + " changed during the compile";
    }
  };
  for (const auto& [folder, real] : folders) {
    if (fs::absolute(folder, error).lexically_normal() != real) {
      trace.questions.emplace(Fact::QUESTION_REAL_PATH, folder);
    }
    const absl::flat_hash_set<std::string> entries = entriesOf(folder);
    for (const std::string& name : includes.names) {
      if (entries.contains(absl::string_view(name).substr(0, name.find('/')))) {
        consider(absl::StrCat(folder, "/", name), absl::StrCat(real, "/", name));
      }
    }
  }
  for (const std::string& path : includes.paths) {
    consider(path, fs::absolute(path, error).lexically_normal());
  }
}

}  // namespace passmill::launcher
