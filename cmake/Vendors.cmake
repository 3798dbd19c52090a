# Writes generated/FILE, which has PASSMILL_VENDOR(Name) for each of the folders that follow. C++
# defines that macro and includes the file, to list the vendors without naming them.
function(passmill_list_vendors file)
  set(text "")
  foreach(folder IN LISTS ARGN)
    string(SUBSTRING ${folder} 0 1 initial)
    string(SUBSTRING ${folder} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    string(APPEND text "PASSMILL_VENDOR(${initial}${rest})\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${file} CONTENT "${text}#undef PASSMILL_VENDOR\n")
endfunction()

# Sets `out` to the subfolder `name` of each vendor that has one, and `out`_vendors to those vendors.
function(passmill_vendor_folders out name)
  foreach(vendor IN LISTS ARGN)
    if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/targets/${vendor}/${name})
      list(APPEND folders targets/${vendor}/${name})
      list(APPEND owners ${vendor})
    endif()
  endforeach()
  set(${out} ${folders} PARENT_SCOPE)
  set(${out}_vendors ${owners} PARENT_SCOPE)
endfunction()
