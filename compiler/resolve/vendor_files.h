// Finding the vendors' programs and libraries on this machine.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "compiler/resolve/vendor_rules.h"

namespace passmill::resolve {

// The folders that the user gave, by Installation::flag. An empty one counts as not given.
using GivenFolders = std::map<std::string, std::filesystem::path, std::less<>>;

class VendorFileSearch {
 public:
  // Fixes the folders to search, since the working folder may change afterwards.
  VendorFileSearch(const GivenFolders& given, bool is_private);

  // The path of each VendorFile that exists now, by its name.
  [[nodiscard]] std::map<std::string, std::string> find() const;

 private:
  struct Search {
    const VendorFile* file;
    std::filesystem::path given;
    std::vector<std::filesystem::path> roots;
  };
  std::vector<Search> searches_;
};

// For Installation::roots: the absolute folder in a variable, which is empty if the variable is.
std::filesystem::path folderIn(const char* variable);
// Where scripts/setup puts what the machine lacks.
std::filesystem::path ownFolder(const char* name);

}  // namespace passmill::resolve
