// A place is a folder that another checkout has at another path: the root of the sources, and the
// build folder if that is outside it. Keys and stored text hold a marker where its path stood:
//
//   -I/home/ada/app/include   ▸   -I<1>/include   ▸   -I/builds/7/app/include
//
// Any choice of places is safe, since a hit checks the files at their new paths, and a result in
// which a path shows is tied to it. A good choice gives more hits.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace passmill::launcher {

class Places {
 public:
  // For a command in the working folder. `source` may be empty.
  explicit Places(const std::filesystem::path& source);
  Places(std::string working_folder, std::vector<std::string> roots);

  // As the user's shell spells it.
  [[nodiscard]] const std::string& workingFolder() const { return working_folder_; }
  // Differs between checkouts.
  [[nodiscard]] std::string identity() const;

  // Puts in the markers. `text` may hold any number of paths.
  [[nodiscard]] std::string hide(std::string_view text) const;
  [[nodiscard]] std::string reveal(std::string_view text) const;
  // The same places, as a makefile spells them.
  [[nodiscard]] Places forMake() const;

  [[nodiscard]] bool areMentionedIn(std::string_view bytes) const;
  [[nodiscard]] bool contain(std::string_view path) const;
  // Whether it is a folder that holds one.
  [[nodiscard]] bool areBelow(std::string_view path) const;
  // Whether the path of one starts with this text, and is longer.
  [[nodiscard]] bool goOnAfter(std::string_view start) const;

 private:
  std::string working_folder_;
  // The working folder without symbolic links.
  std::string real_folder_;
  // One inside another comes first.
  std::vector<std::string> roots_;
};

}  // namespace passmill::launcher
