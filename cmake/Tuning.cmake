# Profile-guided layout of the worker's code. BOLT rewrites the linked program, LLVM's archives
# included, so that the blocks and functions that run often lie together.
#
#   ninja passmill-worker    links it, and puts it into bin/ as it is
#   ninja tuned-worker       then puts the tuned program in its place; part of the default build
#
# scripts/train-worker writes the profile. It names functions and offsets in them, and BOLT leaves
# the blocks of a function that no longer fits as they are. So an old profile only gains less.

# Sets `out` to the tuned program's file.
function(passmill_tune out program profile)
  set(folder ${CMAKE_CURRENT_BINARY_DIR})
  set(tuned ${folder}/tuned/${program})
  set(in_use ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${program})
  set(flags -reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold
    -plt=hot)

  # BOLT keeps the linker's build ID but for one bit, so all that it is given goes into the link.
  file(SHA256 ${profile} digest)
  string(SHA256 digest "${digest} ${flags}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile})
  target_link_options(${program} PRIVATE
    -Wl,--emit-relocs -Wl,-z,now -Wl,--defsym=passmill_tuning_${digest}=0)

  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder}/linked)
  add_custom_command(TARGET ${program} POST_BUILD BYPRODUCTS ${in_use}
    COMMAND rm -f ${tuned}
    COMMAND ln -f $<TARGET_FILE:${program}> ${in_use})

  find_program(PASSMILL_BOLT llvm-bolt PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
  file(MAKE_DIRECTORY ${folder}/tuned)
  add_custom_command(OUTPUT ${tuned} DEPENDS ${program}
    COMMENT "Tuning ${program}"
    COMMAND xz --decompress --stdout ${profile} > ${tuned}.profile
    COMMAND awk -f ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/expand_profile.awk ${tuned}.profile
            > ${tuned}.fdata
    COMMAND ${PASSMILL_BOLT} $<TARGET_FILE:${program}> -o ${tuned}.new -data=${tuned}.fdata ${flags}
            > ${tuned}.log 2>&1 || ! cat ${tuned}.log
    COMMAND rm ${tuned}.profile ${tuned}.fdata
    COMMAND mv ${tuned}.new ${tuned}
    COMMAND ln -f ${tuned} ${in_use})
  add_custom_target(tuned-worker ALL DEPENDS ${tuned})
  set(${out} ${tuned} PARENT_SCOPE)
endfunction()
