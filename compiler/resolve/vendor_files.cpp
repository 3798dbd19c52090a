#include "compiler/resolve/vendor_files.h"

#include <unistd.h>

#include "support/environment.h"
#include "support/places.h"

namespace passmill::resolve {
namespace {

namespace fs = std::filesystem;

fs::path firstOf(const std::vector<fs::path>& roots, std::span<const char* const> places) {
  for (const fs::path& root : roots) {
    for (const char* place : places) {
      if (!root.empty() && access((root / place).c_str(), F_OK) == 0) return root / place;
    }
  }
  return {};
}

}  // namespace

VendorFileSearch::VendorFileSearch(const GivenFolders& given, bool is_private) {
  for (const VendorRules* vendor : vendorRules()) {
    const Installation* installation = vendor->installation;
    if (installation == nullptr) continue;
    const auto found = given.find(installation->flag);
    const fs::path folder = found != given.end() ? found->second : fs::path();
    const std::vector<fs::path> roots =
        folder.empty() ? installation->roots(is_private) : std::vector{folder};
    for (const VendorFile& file : installation->files) searches_.push_back({&file, folder, roots});
  }
}

std::map<std::string, std::string> VendorFileSearch::find() const {
  std::map<std::string, std::string> paths;
  for (const auto& [file, given, roots] : searches_) {
    fs::path path = given;
    if (!file->is_folder) {
      path = firstOf(roots, file->places);
    } else if (given.empty()) {
      path = firstOf(roots, file->places).parent_path();
    }
    if (!path.empty()) paths.emplace(file->name, path.native());
  }
  return paths;
}

fs::path folderIn(const char* variable) {
  const std::string folder = environmentVariable(variable);
  return folder.empty() ? fs::path() : fs::absolute(expandHome(folder));
}

fs::path ownFolder(const char* name) {
  return programFolder().parent_path() / "share/passmill" / name;
}

}  // namespace passmill::resolve
