# `frit serve`, as a part of the frit program. It uses only libfrit's public interface.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Boost 1.74 CONFIG)
frit_require(Boost)

# The page's files become string literals, so that the program needs none beside it.
foreach(name index.html chat.css chat.js)
  file(READ page/${name} text)
  file(CONFIGURE OUTPUT page/${name}.inc CONTENT "R\"page(@text@)page\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(frit_server OBJECT ${sources})
target_include_directories(frit_server PUBLIC .. PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(frit_server PRIVATE frit Boost::headers fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# Each of these small files would otherwise compile the JSON library again.
set_target_properties(frit_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Asio and Beast take long to compile, and only this file has them.
set_source_files_properties(http/http_server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
