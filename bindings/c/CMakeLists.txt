add_library(cubby_c SHARED geam.cu library.cu map.cu store.cu)
add_library(cubby::c ALIAS cubby_c)
target_sources(cubby_c PUBLIC FILE_SET HEADERS FILES cubby.h)
target_link_libraries(cubby_c PRIVATE cubby::cubby)
target_link_options(cubby_c PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(cubby_c PROPERTIES EXPORT_NAME c VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})

if(CUBBY_INSTALL AND CUBBY_BUILD_C)
  install(TARGETS cubby_c EXPORT cubby-c-targets FILE_SET HEADERS)
  install(EXPORT cubby-c-targets NAMESPACE cubby:: DESTINATION "${cubby_config_dir}")
endif()
