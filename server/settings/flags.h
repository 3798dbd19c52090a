#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace passmill::server {

// One setting: a flag, a PASSMILL_* variable and a key of the configuration file.
struct Flag {
  // Without its dashes.
  std::string name;
  // For --help.
  std::string type;
  std::string help;
  // Stores the value. An error goes on from the setting's name: "takes a size ...".
  std::function<absl::Status(const std::string&)> set;
  // Its value is a list with colons between. Given twice in one source, it has both lists.
  bool is_list = false;
};

// The kinds of setting. Each keeps a reference to `value`.
Flag textFlag(std::string name, std::string& value, std::string help);
// The path is made absolute. An empty one stays empty.
Flag pathFlag(std::string name, std::filesystem::path& value, std::string help);
Flag existingFolderFlag(std::string name, std::filesystem::path& value, std::string help);
Flag folderListFlag(std::string name, std::vector<std::filesystem::path>& value, std::string help);
Flag countFlag(std::string name, unsigned& value, unsigned least, unsigned most, std::string help);
Flag sizeFlag(std::string name, uint64_t& value, uint64_t least, uint64_t most, std::string help);
Flag secondsFlag(std::string name, double& value, double least, double most, std::string help);
Flag wholeSecondsFlag(std::string name, double& value, double least, double most, std::string help);
Flag shareFlag(std::string name, double& value, std::string help);

}  // namespace passmill::server
