#include "support/cuda_roots.h"

#include <unistd.h>

#include <algorithm>
#include <string>

namespace passmill {

namespace fs = std::filesystem;

std::vector<fs::path> rootsOnPath(std::string_view path) {
  std::vector<fs::path> roots;
  while (!path.empty()) {
    std::string_view folder = path.substr(0, path.find(':'));
    path.remove_prefix(std::min(path.size(), folder.size() + 1));
    while (folder.ends_with('/')) folder.remove_suffix(1);
    if (!folder.starts_with('/')) continue;
    fs::path root = fs::path(folder).parent_path();
    if (std::ranges::count(roots, root) == 0) roots.push_back(std::move(root));
  }
  return roots;
}

std::vector<fs::path> cudaRootsOnPath(std::string_view path) {
  std::vector<fs::path> roots = rootsOnPath(path);
  std::erase_if(roots, [](const fs::path& root) {
    const auto exists = [&](const char* file) {
      return access((root.native() + '/' + file).c_str(), F_OK) == 0;
    };
    return std::ranges::none_of(kPtxasFiles, exists) &&
           std::ranges::none_of(kLibdeviceFiles, exists);
  });
  return roots;
}

std::string releaseOfPtxas(std::string_view printed) {
  constexpr std::string_view kBefore = "release ";
  const size_t start = printed.find(kBefore);
  if (start == std::string_view::npos) return "";
  printed.remove_prefix(start + kBefore.size());
  const std::string_view release = printed.substr(0, printed.find_first_not_of("0123456789."));
  return release.find('.') == 2 && release > "11." ? std::string(release) : "";
}

}  // namespace passmill
