# libfrit does not export what the probe calls, so it is linked from the same objects.
find_package(nlohmann_json REQUIRED)
add_executable(frit_text_probe text_probe.cpp)
target_link_libraries(frit_text_probe PRIVATE frit_llm_headers nlohmann_json::nlohmann_json frit_core frit_ops frit_kernels
                                              frit_cpu frit_io frit_llm $<TARGET_NAME_IF_EXISTS:frit_xgrammar>)
target_link_options(frit_text_probe PRIVATE LINKER:--gc-sections)
