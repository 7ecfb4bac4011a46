# Install rules, the package config, and the archive that `cpack` makes of them.
include(CMakePackageConfigHelpers)

set(cubby_config_dir "${CMAKE_INSTALL_DATADIR}/cmake/cubby")
write_basic_package_version_file(cubby-config-version.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/cubby TYPE INCLUDE)
install(TARGETS cubby EXPORT cubby-targets)
install(EXPORT cubby-targets NAMESPACE cubby:: DESTINATION "${cubby_config_dir}")
install(FILES cmake/cubby-config.cmake cmake/cubby-sharded.cmake
              "${PROJECT_BINARY_DIR}/cubby-config-version.cmake"
        DESTINATION "${cubby_config_dir}")
install(FILES README.md CHANGELOG.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "cubby-${PROJECT_VERSION}")
  include(CPack)
endif()
