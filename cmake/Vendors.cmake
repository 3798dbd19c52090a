# Sets `out` to the vendor's value of v1.Vendor. A vendor that the API does not name yet gets a
# number of its own, which protobuf's open enums carry like any other.
function(passmill_vendor_id out folder)
  string(TOUPPER ${folder} name)
  file(READ ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../proto/passmill/v1/compiler.proto api)
  if(api MATCHES " VENDOR_${name} = ([0-9]+);")
    set(${out} ${CMAKE_MATCH_1} PARENT_SCOPE)
    return()
  endif()
  # From its name, so that it stays the same when other vendors come and go.
  string(SHA256 digest ${folder})
  string(SUBSTRING ${digest} 0 7 digits)
  math(EXPR id "1000 + 0x${digits}")
  set(${out} ${id} PARENT_SCOPE)
endfunction()

# Writes generated/FILE, which has PASSMILL_VENDOR(Name, id) for each of the folders that follow.
# C++ defines that macro and includes the file, to list the vendors without naming them.
function(passmill_list_vendors file)
  set(text "")
  foreach(folder IN LISTS ARGN)
    string(SUBSTRING ${folder} 0 1 initial)
    string(SUBSTRING ${folder} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    passmill_vendor_id(id ${folder})
    string(APPEND text "PASSMILL_VENDOR(${initial}${rest}, ${id})\n")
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
