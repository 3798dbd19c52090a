// A prefix is a start of a translation unit that is made of directives alone. Sources with
// different first lines can have the same one, because a header's own leading directives count too:
//
//   norm.cu   #include "norm.h"   ▸   norm.h   #pragma once
//                                              #include "common.h"     prefixes: nothing, common.h,
//   rope.cu   #include "common.h"                                      and then norm.h or rope.h
//             #include "rope.h"
//
// No header changes its place. Those that are only entered, as norm.h is for the prefix common.h,
// are read by each compile as usual.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "client/launcher/command.h"
#include "client/launcher/preamble/directives.h"

namespace passmill::launcher {

struct Prefix {
  struct Entered {
    // As Clang spells it.
    std::string path;
    // How many items come before it.
    size_t after = 0;
  };

  // Each is a directive or a whole conditional, with its line end. In a file in `folder` they read
  // the headers that the source does, under the same names.
  std::vector<std::string> items;
  // A relative path. Empty if any folder without headers will do.
  std::string folder;
  // The names in quotes that are left to the search path.
  std::vector<std::string> searched;

  // The rest differ between the sources that share it.
  // Lines before the first item that are left out, in the hope that they are idle
  // (idle_includes.h).
  std::vector<std::string> skipped;
  // How far into the source it reaches, in directives.
  size_t reach = 0;
  std::vector<Entered> entered;
  // The include guards of the files that are open where it ends.
  std::vector<std::string> guards;

  [[nodiscard]] std::string text() const;
  // What the sources that share it have in common, and a hash of that.
  [[nodiscard]] std::string identity() const { return folder + '\n' + text(); }
  [[nodiscard]] uint64_t id() const;
  // Whether its last header is named in quotes, as projects name their own.
  [[nodiscard]] bool endsInProject() const;
};

// Reads each file once, however many sources it is asked about.
class PrefixFinder {
 public:
  using Reader = std::function<std::string(const std::string& path)>;

  PrefixFinder(const Command& compile, Reader read);

  // The shortest first, which is the empty one: the compiler's own headers come before any source.
  // None holds a header of the project's that has kernels, since people edit those.
  std::vector<Prefix> prefixesOf(const std::string& source);

 private:
  struct File {
    std::vector<Directive> directives;
    bool has_kernels = false;
  };
  struct Include;
  struct Walk;

  const File& fileAt(const std::string& path);
  [[nodiscard]] std::string search(const std::string& name, bool quoted) const;
  [[nodiscard]] std::optional<Include> resolve(const std::string& operand,
                                               const std::string& includer, Prefix& prefix) const;
  bool addConditional(std::span<const Directive>& rest, const std::string& file,
                      Prefix& prefix) const;
  bool addInclude(const std::string& operand, const std::string& file, Walk& walk, Prefix& prefix);
  void follow(const std::string& file, Walk& walk, Prefix prefix);

  Reader read_;
  // The project's own, for names in quotes and for the others.
  std::vector<std::string> quote_folders_;
  std::vector<std::string> folders_;
  std::map<std::string, File> files_;
};

}  // namespace passmill::launcher
