find_package(CLI11)
frit_require(CLI11)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(frit_cli ${sources})
set_target_properties(frit_cli PROPERTIES OUTPUT_NAME frit)
target_link_libraries(frit_cli PRIVATE frit CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
