add_executable(bench_plan_overhead plan_overhead.c)
target_link_libraries(bench_plan_overhead PRIVATE frit::frit)
