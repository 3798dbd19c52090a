# lld initializes every one of LLVM's back ends, which would link them all. In our copy of its
# archive, those calls go to a function of code_object.cpp that does nothing.
set(renames "")
foreach(back_end IN LISTS LLVM_TARGETS_TO_BUILD)
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND renames "LLVMInitialize${back_end}${part} passmillSkipBackEnd\n")
  endforeach()
endforeach()
set(lld ${CMAKE_CURRENT_BINARY_DIR}/liblldELF.a)
file(CONFIGURE OUTPUT ${lld}.renames CONTENT "${renames}")
add_custom_command(OUTPUT ${lld}
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy --redefine-syms=${lld}.renames
          ${LLVM_LIBRARY_DIR}/liblldELF.a ${lld}
  DEPENDS ${lld}.renames ${LLVM_LIBRARY_DIR}/liblldELF.a)
target_sources(passmill_compiler PRIVATE ${lld})

# lld's imported targets ask for the shared LLVM, so its archives are named as files.
target_link_libraries(passmill_compiler PRIVATE ${lld} ${LLVM_LIBRARY_DIR}/liblldCommon.a)

passmill_precompile_for_few(passmill_mlir <mlir/Dialect/LLVMIR/ROCDLDialect.h>)
