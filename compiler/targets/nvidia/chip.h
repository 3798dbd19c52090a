// Facts about NVIDIA's chips and drivers.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>

namespace passmill::compiler::nvidia {

struct Chip {
  // 0 if the name is not that of a chip.
  unsigned number = 0;
  // 'a' for features of this chip alone, 'f' for those of its family.
  char suffix = '\0';

  explicit Chip(llvm::StringRef name);

  [[nodiscard]] bool runsCodeFor(const Chip& built) const;
  // The most that one block can ask for.
  [[nodiscard]] uint64_t sharedBytes() const;
  // The largest block of threads that have this many registers each.
  [[nodiscard]] unsigned threadsThatFit(unsigned registers) const;
  // Neither a driver nor a ptxas knows the chip before this: 87 for PTX 8.7.
  [[nodiscard]] unsigned firstPtxVersion() const;
  // The oldest Linux driver that loads a cubin from the ptxas whose newest PTX is this one.
  [[nodiscard]] unsigned driverForCubin(unsigned newest_ptx_version) const;
};

// The oldest Linux driver that compiles this PTX: 88 for 8.8.
unsigned driverForPtx(unsigned ptx_version);

}  // namespace passmill::compiler::nvidia
