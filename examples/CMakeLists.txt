set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)

# The tests build it again, as its own project, against an installed frit.
frit_add_package(acme FOLDER package NO_INSTALL)
set_target_properties(frit-ops-acme PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/packages)

set(examples embed.cpp plan.c generate.c engine.c package/examples/swish.c package/examples/swish.cpp)
if(FRIT_HAS_CUDA)
  list(APPEND examples cuda_stream.cu)
endif()
foreach(source ${examples})
  string(REGEX REPLACE "^package/examples/(.*)[.]" "\\1_" name ${source})
  cmake_path(GET name STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE acme::ops)
endforeach()
