# Finds libcsv, which installs no CMake package of its own, and defines libcsv::libcsv.
find_path(libcsv_INCLUDE_DIR csv.h)
# A copy that was unpacked rather than installed has only the static library.
find_library(libcsv_LIBRARY NAMES libcsv.a csv)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(libcsv REQUIRED_VARS libcsv_LIBRARY libcsv_INCLUDE_DIR)
if(libcsv_FOUND AND NOT TARGET libcsv::libcsv)
  add_library(libcsv::libcsv UNKNOWN IMPORTED)
  set_target_properties(libcsv::libcsv PROPERTIES IMPORTED_LOCATION "${libcsv_LIBRARY}"
                        INTERFACE_INCLUDE_DIRECTORIES "${libcsv_INCLUDE_DIR}")
endif()
