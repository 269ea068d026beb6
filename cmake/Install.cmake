# `cmake --install`, the CMake and pkg-config packages, and CPack's archives. An installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

foreach(program frit_cli nu_plugin_frit)
  if(TARGET ${program})
    list(APPEND programs ${program})
  endif()
endforeach()
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# The build folder keeps its libraries in lib/, and an installation may not.
set_property(TARGET ${programs} PROPERTY INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/${to_libraries}")

if(SKBUILD)
  # A wheel has no links, so libfrit.so would be a second copy.
  set(namelink LIBRARY NAMELINK_SKIP)
  # NVIDIA's packages put their libraries beside ours, in site-packages/nvidia.
  if(TARGET frit-cuda)
    set_property(TARGET frit-cuda APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib")
  endif()
  if(TARGET frit-nccl)
    set_property(TARGET frit-nccl APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/nccl/lib")
  endif()
endif()

set_target_properties(frit_public_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS frit frit_public_headers EXPORT frit ${namelink} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${programs} ${FRIT_MODULES} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${FRIT_GENERATED}/include/ ${FRIT_GENERATED}/config/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${FRIT_GENERATED}/operators.md TYPE DOC)
install(FILES ${FRIT_XGRAMMAR_NOTICES} DESTINATION ${CMAKE_INSTALL_DOCDIR}/xgrammar)

set(data_folder ${CMAKE_INSTALL_DATADIR}/frit)
frit_describe(frit ${FRIT_GENERATED}/operators.json ${FRIT_MODULES})
install(FILES ${FRIT_GENERATED}/operators.json ${FRIT_GENERATED}/built_in.txt DESTINATION ${data_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/tools/opgen DESTINATION ${data_folder} PATTERN __pycache__ EXCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
install(EXPORT frit NAMESPACE frit:: FILE frit-targets.cmake DESTINATION ${package_folder})
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/frit-config.cmake.in package/frit-config.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS data_folder NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/frit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/Package.cmake ${CMAKE_CURRENT_LIST_DIR}/describe.c DESTINATION ${package_folder})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
# There is no shared library beside a static one, so what it needs is not private.
list(TRANSFORM FRIT_STATIC_LINKS PREPEND " " OUTPUT_VARIABLE static_flags)
list(JOIN static_flags "" static_flags)
configure_file(${CMAKE_CURRENT_LIST_DIR}/frit.pc.in frit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/frit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tensor and fused transformer operators, and a language model runner")
  set(CPACK_PACKAGE_CONTACT "The frit project" CACHE STRING "Who maintains the .deb")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The library with its headers, and the frit program.")
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libvulkan1, cmake, python3")
  include(CPack)
endif()
