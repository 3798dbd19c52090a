// The GPU compilers on this machine, and whether a service has their tools.
#pragma once

#include <string>
#include <vector>

#include "passmill/v1/compiler.pb.h"

namespace passmill::cli {

struct CompilerCheck {
  struct Tool {
    std::string kind;
    std::string program;
    // Empty for a private daemon, which takes any.
    std::string digest;
    bool on_service = false;
  };

  std::string program;
  std::vector<Tool> tools;
  // Why its tools, or some of them, are not known.
  std::string problem;
};

// Those on the PATH, and those that $CUDACXX and $HIPCXX name. Each is asked what it would run.
std::vector<CompilerCheck> checkCompilers(const v1::DescribeResponse& daemon, bool is_private);

}  // namespace passmill::cli
