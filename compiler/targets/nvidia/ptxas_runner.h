// Runs ptxas, and keeps a spare one waiting for the next input. Half of a small run is start-up,
// which the spare has behind it.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <optional>

#include "compiler/tools/subprocess.h"

namespace passmill::compiler::nvidia {

// What ptxas calls its input, however it is run.
inline constexpr llvm::StringLiteral kPtxasInputName = "30";

// A process may have only one, since its spare takes a descriptor of a fixed number.
class PtxasRunner {
 public:
  // The program's absolute path and its flags, without the input and the output.
  using Command = std::vector<std::string>;

  struct Run : ToolRun {
    std::string cubin;
  };

  // `running_pid` holds the id of the process meanwhile.
  llvm::Expected<Run> run(const Command& command, llvm::StringRef ptx,
                          std::atomic<int>& running_pid);

  // A running program's file cannot be overwritten, so a spare does not wait for long.
  void endSpare() { spare_.reset(); }

 private:
  struct Started {
    RunningTool tool;
    MemoryFile output;
    // The same file, where ptxas opens it among the worker's descriptors.
    UniqueFd held_output;

    llvm::Expected<Run> wait(std::atomic<int>& running_pid);
  };

  struct Spare {
    Command command;
    // Destroyed after the pipe, at whose end ptxas stops. The sandbox forbids killing it.
    Started started;
    // What ptxas opens as its input.
    UniqueFd input;
    // Ours keeps what is written there, even before ptxas has opened the pipe.
    UniqueFd read_end;
    UniqueFd write_end;
  };

  static llvm::Expected<Started> start(Command command, ProcessSpec spec);
  llvm::Expected<Run> runAnew(const Command& command, llvm::StringRef ptx,
                              std::atomic<int>& running_pid);
  // Nothing, unless it made a cubin.
  static std::optional<Run> runSpare(Spare& spare, llvm::StringRef ptx,
                                     std::atomic<int>& running_pid);
  void startSpare(const Command& command);

  Command last_command_;
  std::optional<Spare> spare_;
};

}  // namespace passmill::compiler::nvidia
