# Runs tools/opgen on every src/ops/<family>/ops.toml. It runs while configuring, because the declarations decide
# which files there are, and an edit to one makes the build configure again. Unchanged files are not rewritten.
set(FRIT_GENERATED ${PROJECT_BINARY_DIR}/generated)
set(FRIT_PYTHON_PACKAGE ${PROJECT_BINARY_DIR}/python/frit)
set_property(GLOBAL PROPERTY FRIT_GENERATOR ${PROJECT_SOURCE_DIR}/tools/opgen)
set_property(GLOBAL PROPERTY FRIT_BUILT_IN ${FRIT_GENERATED}/built_in.txt)
set_property(GLOBAL PROPERTY FRIT_VERSION ${PROJECT_VERSION})
include(${CMAKE_CURRENT_LIST_DIR}/Package.cmake)

set(wanted ${FRIT_OPS})
if(FRIT_OPS AND FRIT_HAS_MODELS)
  file(STRINGS ${PROJECT_SOURCE_DIR}/src/llm/operators.txt of_models)
  # The command line also has its ranks wait for each other.
  list(APPEND wanted ${of_models} barrier)
endif()
list(JOIN wanted "," wanted)
set(backends cpu cuda vulkan)
list(TRANSFORM backends PREPEND --backend=${PROJECT_SOURCE_DIR}/src/backends/)

file(GLOB declarations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/ops/*/ops.toml)
frit_generate(${FRIT_GENERATED} "${declarations}" --python=${FRIT_PYTHON_PACKAGE} --only=${wanted} ${backends})
file(STRINGS ${FRIT_GENERATED}/unneeded_sources.txt FRIT_UNNEEDED_SOURCES ENCODING UTF-8)
file(GLOB FRIT_GENERATED_SOURCES ${FRIT_GENERATED}/src/*.cpp)
configure_file(${CMAKE_CURRENT_LIST_DIR}/config.h.in ${FRIT_GENERATED}/config/frit/config.h)

add_library(frit_public_headers INTERFACE)
foreach(folder ${PROJECT_SOURCE_DIR}/include ${FRIT_GENERATED}/include ${FRIT_GENERATED}/config)
  target_include_directories(frit_public_headers INTERFACE $<BUILD_INTERFACE:${folder}>)
endforeach()
target_compile_features(frit_public_headers INTERFACE cxx_std_20)
add_library(frit::headers ALIAS frit_public_headers)
