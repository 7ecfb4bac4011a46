# Provides CLI11::CLI11 and libcsv::libcsv where it can, for the examples that read files.
include("${CMAKE_CURRENT_LIST_DIR}/packages.cmake")
option(CUBBY_FETCH_PACKAGES "Get the examples' libraries even in a build without tests" OFF)

cubby_obtain(CLI11 VERSION 2.1 CONDA cli11=2.6.2 APT libcli11-dev GITHUB CLIUtils/CLI11 REF v2.6.2)

# conda-forge does not have it.
cubby_obtain(libcsv APT libcsv-dev GITHUB rgamble/libcsv REF b1d5212831842ee5869d99bc208a21837e4037d5)
if(libcsv_SOURCES)
  enable_language(C)
  add_library(libcsv STATIC "${libcsv_SOURCES}/libcsv.c")
  add_library(libcsv::libcsv ALIAS libcsv)
  target_include_directories(libcsv SYSTEM PUBLIC "${libcsv_SOURCES}")
  set_target_properties(libcsv PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
endif()
