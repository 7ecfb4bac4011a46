cmake_minimum_required(VERSION 3.25...4.1)

file(STRINGS include/cubby/version.cuh cubby_version REGEX "^#define CUBBY_VERSION_[A-Z]+ ")
list(TRANSFORM cubby_version REPLACE ".* " "")
list(JOIN cubby_version "." cubby_version)
project(cubby VERSION ${cubby_version} LANGUAGES CXX
        DESCRIPTION "Stream-aware CUDA hash maps, sparse matrices and structures of arrays")

option(CUBBY_BUILD_C "Build and install the C library, cubby::c" OFF)
option(CUBBY_BUILD_TESTS "Build the tests" OFF)
option(CUBBY_BUILD_EXAMPLES "Build the examples" OFF)
option(CUBBY_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(CUBBY_WARNINGS_AS_ERRORS "Fail on warnings in cubby's own programs" OFF)
option(CUBBY_SHARDED "Look for MPI and NCCL, and define cubby::sharded" OFF)
option(CUBBY_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})

find_package(Threads REQUIRED)
find_package(CUDAToolkit 12.6 REQUIRED)
find_package(CCCL CONFIG REQUIRED COMPONENTS libcudacxx CUB
             HINTS "${CUDAToolkit_LIBRARY_DIR}/cmake")

include(GNUInstallDirs)
add_library(cubby INTERFACE)
add_library(cubby::cubby ALIAS cubby)
target_include_directories(cubby INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_compile_features(cubby INTERFACE cxx_std_17 cuda_std_17)
# CUDA::toolkit is headers only. CMake links the runtime to any target that has CUDA sources.
target_link_libraries(cubby INTERFACE CCCL::CCCL CUDA::toolkit Threads::Threads ${CMAKE_DL_LIBS})

if(CUBBY_SHARDED OR CUBBY_BUILD_TESTS OR CUBBY_BUILD_EXAMPLES)
  include(cmake/cubby-sharded.cmake)
  if(CUBBY_SHARDED AND NOT TARGET cubby::sharded)
    message(FATAL_ERROR "CUBBY_SHARDED needs MPI or NCCL")
  endif()
endif()

if(CUBBY_INSTALL)
  include(cmake/install.cmake)
endif()

if(CUBBY_BUILD_C OR CUBBY_BUILD_TESTS OR CUBBY_BUILD_EXAMPLES OR CUBBY_BUILD_BENCHMARKS)
  include(cmake/programs.cmake)
  enable_testing()
endif()
if(CUBBY_BUILD_C OR CUBBY_BUILD_TESTS OR CUBBY_BUILD_EXAMPLES OR CUBBY_BUILD_BENCHMARKS)
  add_subdirectory(bindings/c)
endif()
if(CUBBY_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(CUBBY_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(CUBBY_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
