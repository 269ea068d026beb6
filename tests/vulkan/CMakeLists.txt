add_library(faulty_vulkan_loader MODULE faulty_loader.cpp)
target_include_directories(faulty_vulkan_loader SYSTEM PRIVATE ${FRIT_VULKAN_HEADERS})
target_link_libraries(faulty_vulkan_loader PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faulty_vulkan_loader PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test-packages)
frit_add_package(sloppy FOLDER sloppy NO_INSTALL)
