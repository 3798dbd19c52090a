#pragma once

#include <string>

#include "server/settings/settings.h"
#include "worker/worker.pb.h"

namespace passmill::server {

// The toolchain as it is on disk now.
struct ToolchainFiles {
  std::filesystem::path worker;
  worker::Setup setup;
  // Changes whenever one of the files does.
  std::string stamp;
};

// The first call fixes the folders to look in, as a private daemon then leaves its working folder.
ToolchainFiles findToolchainFiles(const Settings& settings);

}  // namespace passmill::server
