enable_language(C)

add_library(cubby_c SHARED geam.cu library.cu map.cu store.cu)
target_include_directories(cubby_c INTERFACE .)
target_link_libraries(cubby_c PRIVATE cubby::cubby)
target_link_options(cubby_c PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(cubby_c PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_executable(embedding_lookup_c embedding_lookup.c)
target_link_libraries(embedding_lookup_c PRIVATE cubby_c)
set_target_properties(embedding_lookup_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
