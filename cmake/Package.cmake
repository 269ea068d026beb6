# frit_add_package(), and the steps that frit's own build shares with it. This file is installed.
include_guard(GLOBAL)

# Runs the generator now, and again whenever a declaration or a hand-written header changes.
function(frit_generate output declarations)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  get_property(generator GLOBAL PROPERTY FRIT_GENERATOR)
  list(TRANSFORM declarations REPLACE "ops[.]toml$" "*.h" OUTPUT_VARIABLE headers)
  file(GLOB read CONFIGURE_DEPENDS ${generator}/*.py ${generator}/*.toml ${headers})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations} ${read})
  execute_process(COMMAND ${Python_EXECUTABLE} -B -m opgen ${output} ${declarations} ${ARGN}
                  WORKING_DIRECTORY ${generator}/.. ERROR_VARIABLE complaint RESULT_VARIABLE failed)
  if(failed)
    # The space keeps CMake from breaking the line.
    message(FATAL_ERROR " ${complaint}")
  endif()
endfunction()

# Writes `file`, the description of `vendor`'s operators, after building the targets that follow.
function(frit_describe vendor file)
  set(program ${vendor}_describe)
  # A copy with this suffix compiles in a project that has not enabled C.
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/describe.c CMakeFiles/${program}.dir/describe.cpp COPYONLY)
  add_executable(${program} ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${program}.dir/describe.cpp)
  target_link_libraries(${program} PRIVATE frit::frit)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                              BUILD_WITH_INSTALL_RPATH OFF)
  if(NOT vendor STREQUAL "frit")
    set(package $<TARGET_FILE:${ARGN}>)
  endif()
  add_custom_command(
    OUTPUT ${file}
    COMMAND ${CMAKE_COMMAND} -E env --unset=FRIT_OPS_PATH -- ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>
            ${file} ${vendor} ${package}
    DEPENDS ${program} frit::frit ${ARGN}
    VERBATIM)
  add_custom_target(${vendor}_description ALL DEPENDS ${file})
endfunction()

# Compiles each shader into <name>.comp.inc: its SPIR-V as a list of numbers. It may include the .glsl files beside it.
function(frit_add_shaders target folder)
  file(MAKE_DIRECTORY ${folder})
  foreach(shader ${ARGN})
    cmake_path(GET shader FILENAME name)
    cmake_path(GET shader PARENT_PATH beside)
    file(GLOB included CONFIGURE_DEPENDS ${beside}/*.glsl)
    add_custom_command(
      OUTPUT ${folder}/${name}.inc
      COMMAND ${FRIT_GLSLC} --target-env=vulkan1.2 -mfmt=num  ${shader} -o ${folder}/${name}.inc
      DEPENDS ${shader} ${included}
      VERBATIM)
    target_sources(${target} PRIVATE ${folder}/${name}.inc)
  endforeach()
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# Machine code is built for Ampere and Hopper. The driver compiles Hopper's PTX for anything newer.
macro(frit_enable_cuda)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The compute capabilities to build for")
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  # CMake learnt this flag in 3.25.2, and Debian 12 has 3.25.1.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endmacro()

# Moves the sources of a backend whose compiler is missing out of the list `sources`, and readies the other backends.
# A macro, because a function cannot enable a language.
macro(frit_find_package_backends vendor sources)
  if(NOT FRIT_CUDA STREQUAL "OFF" AND "${${sources}}" MATCHES "[.]cu(;|$)")
    find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
    if(CMAKE_CUDA_COMPILER)
      frit_enable_cuda()
    else()
      message(STATUS "nvcc was not found: building ${vendor} without its CUDA kernels")
    endif()
  endif()
  if(FRIT_CUDA STREQUAL "OFF" OR NOT CMAKE_CUDA_COMPILER)
    list(FILTER ${sources} EXCLUDE REGEX "[.]cu$")
  endif()
  find_program(FRIT_GLSLC glslc HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
  if((FRIT_VULKAN STREQUAL "OFF" OR NOT FRIT_GLSLC) AND "${${sources}}" MATCHES "[.]comp(;|$)")
    message(STATUS "FRIT_VULKAN is OFF or glslc was not found: building ${vendor} without its Vulkan kernels")
    list(FILTER ${sources} EXCLUDE REGEX "[.]comp$|vulkan")
  endif()
endmacro()

# The targets and install rules of a package. `sources` are relative to `folder`.
function(frit_build_package vendor folder needs sources no_install)
  include(GNUInstallDirs)
  get_property(built_in GLOBAL PROPERTY FRIT_BUILT_IN)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${vendor}-generated)
  list(TRANSFORM sources PREPEND ${folder}/)
  set(declarations ${sources})
  set(shaders ${sources})
  list(FILTER declarations INCLUDE REGEX "[.]toml$")
  list(FILTER shaders INCLUDE REGEX "[.]comp$")
  list(FILTER sources INCLUDE REGEX "[.](cpp|cu)$")
  frit_generate(${generated} "${declarations}" --vendor=${vendor} --needs=${needs} --built-in=${built_in})

  set(module frit-ops-${vendor})
  add_library(${module} MODULE ${sources} ${generated}/src/package.cpp)
  target_link_libraries(${module} PRIVATE frit::headers)
  target_include_directories(${module} PRIVATE ${folder} ${generated}/private)
  target_compile_options(${module} PRIVATE "$<$<CONFIG:>:-O2>")
  file(CONFIGURE OUTPUT ${generated}/exports.map CONTENT "{ global: frit_package_entry; local: *; };\n")
  target_link_options(${module} PRIVATE LINKER:--no-undefined LINKER:--version-script=${generated}/exports.map)
  set_target_properties(${module} PROPERTIES CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
  frit_add_shaders(${module} ${generated}/shaders ${shaders})
  frit_describe(${vendor} ${generated}/operators.json ${module})

  add_library(${vendor}_headers INTERFACE)
  add_library(${vendor}::ops ALIAS ${vendor}_headers)
  target_include_directories(${vendor}_headers INTERFACE ${generated}/include)
  target_link_libraries(${vendor}_headers INTERFACE frit::frit)
  add_dependencies(${vendor}_headers ${module})

  if(no_install)
    return()
  endif()
  install(TARGETS ${module} LIBRARY DESTINATION lib)
  install(DIRECTORY ${generated}/include/ TYPE INCLUDE)
  install(FILES ${generated}/operators.json ${generated}/operators.md DESTINATION ${CMAKE_INSTALL_DATADIR}/${vendor})
endfunction()

# frit_add_package(<vendor> [FOLDER <folder>] [NEEDS <version>] [NO_INSTALL])
#
# Builds libfrit-ops-<vendor>.so from the subfolders of FOLDER (by default the current one): every ops.toml, .cpp, .cu
# and .comp that lies directly in one. NEEDS is the oldest frit that may load it, by default the one at hand.
# A program that links <vendor>::ops gets the package's headers, and frit. NO_INSTALL leaves out the install rules.
macro(frit_add_package vendor)
  cmake_parse_arguments(frit_package "NO_INSTALL" "FOLDER;NEEDS" "" ${ARGN})
  if(frit_package_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "frit_add_package: unknown argument ${frit_package_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT frit_package_NEEDS)
    get_property(frit_package_NEEDS GLOBAL PROPERTY FRIT_VERSION)
  elseif(NOT frit_package_NEEDS MATCHES "^[0-9]+([.][0-9]+)*$")
    message(FATAL_ERROR "frit_add_package: NEEDS is '${frit_package_NEEDS}', expected a version such as 0.1")
  endif()
  get_filename_component(frit_package_FOLDER "${frit_package_FOLDER}" ABSOLUTE)
  file(GLOB frit_package_sources CONFIGURE_DEPENDS RELATIVE ${frit_package_FOLDER} ${frit_package_FOLDER}/*/ops.toml
       ${frit_package_FOLDER}/*/*.cu ${frit_package_FOLDER}/*/*.comp ${frit_package_FOLDER}/*/*.cpp)
  list(FILTER frit_package_sources EXCLUDE REGEX "^(tests?|examples?|[.][^/]*)/")
  if(NOT frit_package_sources)
    message(FATAL_ERROR "frit_add_package: no subfolder of ${frit_package_FOLDER} has an ops.toml or a kernel")
  endif()
  enable_language(CXX)
  frit_find_package_backends(${vendor} frit_package_sources)
  frit_build_package(${vendor} ${frit_package_FOLDER} ${frit_package_NEEDS} "${frit_package_sources}"
                     ${frit_package_NO_INSTALL})
endmacro()
