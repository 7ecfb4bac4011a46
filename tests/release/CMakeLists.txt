# The quick part of scripts/check_release.sh: released header paths and names, in one compilation.
include(names.cmake)
cubby_write_name_checks("${CMAKE_CURRENT_BINARY_DIR}" headers)
cubby_keep_usable_headers(headers)
list(TRANSFORM headers REPLACE ".+" "#include <\\0>\n#include \"\\0.inc\"\n")
list(JOIN headers "" source)
file(CONFIGURE OUTPUT names.cpp CONTENT "${source}")

add_library(released_names OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/names.cpp")
target_include_directories(released_names PRIVATE "${PROJECT_SOURCE_DIR}/examples/c_api")
target_link_libraries(released_names PRIVATE cubby::cubby $<TARGET_NAME_IF_EXISTS:cubby::sharded>)
set(name "core: released header paths and names remain")
add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target released_names)
set_tests_properties("${name}" PROPERTIES LABELS "core;compile" RESOURCE_LOCK build_tree)
