# Builds the Python module once more, for another interpreter, against the libfrit in FRIT_BUILD.
cmake_minimum_required(VERSION 3.25)
project(frit_bundle LANGUAGES CXX)

set(FRIT_CUDA OFF)
include(../../cmake/Toolchain.cmake)
set(FRIT_PYTHON_PACKAGE ${PROJECT_BINARY_DIR}/python/frit)

add_library(frit SHARED IMPORTED)
set_target_properties(frit PROPERTIES IMPORTED_LOCATION ${FRIT_BUILD}/lib/libfrit.so)
target_include_directories(frit INTERFACE ${PROJECT_SOURCE_DIR}/../../include ${FRIT_BUILD}/generated/include
                                          ${FRIT_BUILD}/generated/config)
add_subdirectory(../../python module)
