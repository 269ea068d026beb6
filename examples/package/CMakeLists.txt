cmake_minimum_required(VERSION 3.25)
project(acme LANGUAGES C CXX)

find_package(frit 0.1 REQUIRED)
frit_add_package(acme)

add_executable(swish_c examples/swish.c)
add_executable(swish_cpp examples/swish.cpp)
target_link_libraries(swish_c PRIVATE acme::ops)
target_link_libraries(swish_cpp PRIVATE acme::ops)
