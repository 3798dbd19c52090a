// Where passmill's programs and files are.
#pragma once

#include <filesystem>

namespace passmill {

// The folder of the running program, where the other two are as well.
std::filesystem::path programFolder();

// $PASSMILL_CACHE_DIR, or passmill in the user's cache folder. Absolute.
std::filesystem::path defaultCacheFolder();

}  // namespace passmill
