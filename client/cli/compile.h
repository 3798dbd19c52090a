// The compile and replay commands.
#pragma once

#include <string>
#include <vector>

#include "client/terminal/terminal.h"
#include "passmill/client.h"

namespace passmill::cli {

struct CompileCommand {
  std::vector<std::string> inputs;
  std::vector<std::string> libraries;
  // All but the module and the libraries.
  v1::CompileRequest request;
  // The input is a saved request. Of `request`, only a timeout applies.
  bool replay = false;
  bool bundle = false;
  bool compress = false;

  std::string output;
  std::string trace;
  bool json = false;
  bool timings = false;
  bool verbose = false;
};

ExitStatus runCompile(Client& client, CompileCommand command);

}  // namespace passmill::cli
