# `cmake --install`, the CMake and pkg-config packages, and CPack's archives. An installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs frit_cli)
if(TARGET nu_plugin_frit)
  list(APPEND programs nu_plugin_frit)
endif()
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# The build folder keeps its libraries in lib/, and an installation may not.
set_property(TARGET ${programs} PROPERTY INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/${to_libraries}")

set_target_properties(frit_public_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS frit frit_public_headers EXPORT frit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${programs} ${FRIT_MODULES} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${FRIT_GENERATED}/include/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${FRIT_GENERATED}/operators.md TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
install(EXPORT frit NAMESPACE frit:: FILE frit-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/frit-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/frit.pc.in frit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/frit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
