// The half of a vendor that needs no LLVM, and that the daemon links too: which options are the
// vendor's, and where its files are installed. compiler/targets/vendor.h has the other half.
#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passmill/v1/compiler.pb.h"

namespace passmill::resolve {

// A program, a library or a folder of libraries that a vendor's back end uses.
struct VendorFile {
  // The back end asks for it by this name.
  std::string_view name;
  // The file is the first of these that exists, under the first root that has one.
  std::span<const char* const> places;
  // What is wanted is that file's folder, which the flag then names directly.
  bool is_folder = false;
};

// How to find what the vendor's own software supplies.
struct Installation {
  // The daemon's flag for a folder to use in place of searching, without its dashes.
  std::string_view flag;
  std::string_view help;
  std::span<const VendorFile> files;
  // Where to search, in order. A private daemon may use only what all its clients have in common.
  std::vector<std::filesystem::path> (*roots)(bool is_private) = nullptr;
};

struct VendorRules {
  // Checks the vendor's own fields of a request, and gives them their canonical form. It clears
  // them if the target is another vendor's, so that they do not change the key.
  absl::Status (*resolveOptions)(v1::Options& options, bool is_own_target) = nullptr;
  // For a name that is no target: the vendor's usual spelling of it, or else the name itself.
  std::string (*usualSpelling)(const std::string& name) = nullptr;
  // Null if the vendor needs no files.
  const Installation* installation = nullptr;
};

// Those of every vendor that has any.
std::span<const VendorRules* const> vendorRules();

// Null if the vendor has none.
const VendorRules* rulesOf(v1::Vendor vendor);

}  // namespace passmill::resolve
