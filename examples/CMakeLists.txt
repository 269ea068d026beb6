add_executable(example_embed embed.cpp)
target_link_libraries(example_embed PRIVATE frit::frit)

add_executable(example_plan plan.c)
target_link_libraries(example_plan PRIVATE frit::frit)
set_target_properties(example_plan PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
