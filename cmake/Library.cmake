# Links the layers into libfrit, shared or static.

# C keeps one symbol version for ever. C++ is stable only as source, so its version follows the headers that fix its
# layout: the loader then refuses a program or a backend's module of another build, where it would have crashed.
function(frit_export_symbols target)
  file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/frit/*.hpp ${PROJECT_SOURCE_DIR}/src/core/*.hpp
       ${FRIT_GENERATED}/private/args/ops/*.hpp)
  foreach(header ${headers})
    file(MD5 ${header} hash)
    string(MD5 layout "${layout}${hash}")
  endforeach()
  string(SUBSTRING ${layout} 0 12 layout)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  file(CONFIGURE OUTPUT ${script} CONTENT
       "FRIT_0 { global: frit_*; };\nFRIT_CXX_${layout} { global: _ZN4frit*; _ZNK4frit*; _ZT[VIS]N4frit*; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

function(frit_shared_library)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "REGISTERED;CALLED")
  add_library(frit SHARED)
  target_link_libraries(frit PUBLIC frit_public_headers PRIVATE ${arg_REGISTERED} ${arg_CALLED})
  target_link_options(frit PRIVATE LINKER:--no-undefined LINKER:--gc-sections)
  frit_export_symbols(frit)
  set_target_properties(frit PROPERTIES SOVERSION 0 INSTALL_RPATH "$ORIGIN")
endfunction()

# Kernels register themselves and nothing refers to them, so a linker would leave them in an archive. The REGISTERED
# layers are therefore linked beforehand into one object, which any use of frit pulls in whole.
function(frit_static_library)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "REGISTERED;CALLED;LINKS")
  list(TRANSFORM arg_REGISTERED REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE registered)
  list(TRANSFORM arg_CALLED REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE called)
  add_custom_command(
    OUTPUT operators.o
    COMMAND ${CMAKE_LINKER} --relocatable --unique=.text* --unique=.rodata* --unique=.data* ${registered} -o operators.o
    DEPENDS ${arg_REGISTERED} ${registered}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(frit STATIC ${CMAKE_CURRENT_BINARY_DIR}/operators.o ${called})
  set_target_properties(frit PROPERTIES LINKER_LANGUAGE CXX ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_link_libraries(frit PUBLIC frit_public_headers INTERFACE ${arg_LINKS})
endfunction()

# A backend or a transport that is loaded on first use, unless the library is static.
function(frit_module name)
  add_library(frit-${name} MODULE)
  target_link_libraries(frit-${name} PRIVATE frit_${name} ${FRIT_MORE_OF_${name}} frit_kernels frit)
  file(CONFIGURE OUTPUT nothing.map CONTENT "{ local: *; };\n")
  target_link_options(frit-${name} PRIVATE LINKER:--no-undefined LINKER:--gc-sections
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/nothing.map)
  set_target_properties(frit-${name} PROPERTIES INSTALL_RPATH "$ORIGIN")
endfunction()
