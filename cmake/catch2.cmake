# Provides Catch2 v3: an installed copy, conda-forge's if a conda tool is at hand, or its sources.
set(cubby_catch2_prefix "${PROJECT_BINARY_DIR}/catch2")
find_package(Catch2 3 QUIET HINTS "${cubby_catch2_prefix}")

if(NOT Catch2_FOUND)
  find_program(CUBBY_CONDA NAMES micromamba mamba conda)
  if(CUBBY_CONDA)
    message(STATUS "Getting Catch2 from conda-forge")
    # Later builds need a newer libstdc++ than g++ 12 has.
    execute_process(COMMAND "${CUBBY_CONDA}" create --yes --quiet --no-deps --override-channels
                            --channel conda-forge --prefix "${cubby_catch2_prefix}" catch2=3.6.0)
    find_package(Catch2 3 QUIET HINTS "${cubby_catch2_prefix}")
  endif()
endif()

if(NOT Catch2_FOUND)
  message(STATUS "Getting Catch2 from GitHub")
  include(FetchContent)
  FetchContent_Declare(Catch2 SYSTEM GIT_REPOSITORY https://github.com/catchorg/Catch2.git
                       GIT_TAG v3.6.0 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(Catch2)
  set_target_properties(Catch2 Catch2WithMain PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
  list(APPEND CMAKE_MODULE_PATH "${catch2_SOURCE_DIR}/extras")
endif()

include(Catch)
