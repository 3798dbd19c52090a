# lld's imported targets ask for the shared LLVM, so its archives are named as files.
target_link_libraries(passmill_compiler PRIVATE
  ${LLVM_LIBRARY_DIR}/liblldELF.a ${LLVM_LIBRARY_DIR}/liblldCommon.a)
