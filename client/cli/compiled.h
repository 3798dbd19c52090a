#pragma once

#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::cli {

// A result, and what the command line knows of it.
struct Compiled {
  // As the user gave it.
  std::string input;
  v1::Result result;
  // Where the output went. Empty if it was not written.
  std::string output;
  std::string saved_request;
};

}  // namespace passmill::cli
