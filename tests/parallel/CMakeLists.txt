find_package(PkgConfig REQUIRED)
pkg_check_modules(MPI REQUIRED IMPORTED_TARGET mpi-c)
add_executable(frit_own_communicator own_communicator.c)
target_link_libraries(frit_own_communicator PRIVATE frit::frit PkgConfig::MPI)
