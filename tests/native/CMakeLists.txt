find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(frit_tests ${sources})
target_link_libraries(frit_tests PRIVATE probe::ops GTest::gtest_main)
