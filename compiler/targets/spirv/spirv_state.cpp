// The back end keeps its analysis in one static object, and clears only some of it for each module.
// What stays is keyed by the addresses of functions that are gone, so a later module whose function
// lands on such an address gets the labels of an earlier one.
//
// The object's header is not installed. The build reads its size from LLVM's archive, and this
// destroys the object and writes back the bytes that it had when it was new and owned no memory.
#include "compiler/targets/spirv/spirv_state.h"

#include <array>

namespace passmill::compiler {

using SpirvState = std::array<char, PASSMILL_SPIRV_STATE_BYTES>;

extern SpirvState spirv_state __asm__("_ZN4llvm19SPIRVModuleAnalysis3MAIE");
void destroySpirvState(SpirvState* state) __asm__("_ZN4llvm5SPIRV18ModuleAnalysisInfoD2Ev");

void resetSpirvBackend() {
  static const SpirvState pristine = spirv_state;
  destroySpirvState(&spirv_state);
  spirv_state = pristine;
}

}  // namespace passmill::compiler
