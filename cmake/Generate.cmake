# Runs tools/opgen on every src/ops/<family>/ops.toml. It runs while configuring, because the declarations decide
# which files there are, and an edit to one makes the build configure again. Unchanged files are not rewritten.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

set(FRIT_GENERATED ${PROJECT_BINARY_DIR}/generated)
set(FRIT_PYTHON_PACKAGE ${PROJECT_BINARY_DIR}/python/frit)
file(GLOB declarations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/ops/*/ops.toml)
file(GLOB generator ${PROJECT_SOURCE_DIR}/tools/opgen/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations} ${generator})
execute_process(
  COMMAND ${Python_EXECUTABLE} -B -m opgen ${FRIT_GENERATED} ${FRIT_PYTHON_PACKAGE} ${declarations}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  COMMAND_ERROR_IS_FATAL ANY)

list(TRANSFORM declarations REPLACE ".*/([^/]+)/ops.toml$" "${FRIT_GENERATED}/src/\\1.cpp" OUTPUT_VARIABLE
     FRIT_GENERATED_SOURCES)
list(APPEND FRIT_GENERATED_SOURCES ${FRIT_GENERATED}/src/schema_table.cpp)

add_library(frit_public_headers INTERFACE)
target_include_directories(frit_public_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                         $<BUILD_INTERFACE:${FRIT_GENERATED}/include>)
target_compile_features(frit_public_headers INTERFACE cxx_std_20)
