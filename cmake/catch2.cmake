# Provides Catch2 v3 and catch_discover_tests.
include("${CMAKE_CURRENT_LIST_DIR}/packages.cmake")

# conda-forge's later builds need a newer libstdc++ than g++ 12 has.
cubby_obtain(Catch2 VERSION 3 CONDA catch2=3.6.0 GITHUB catchorg/Catch2 REF v3.6.0)
if(Catch2_SOURCES)
  include("${Catch2_SOURCES}/extras/Catch.cmake")
else()
  include("${Catch2_DIR}/Catch.cmake")
endif()
