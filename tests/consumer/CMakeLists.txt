# A separate project that uses cubby in whichever way CUBBY_FROM names.
cmake_minimum_required(VERSION 3.25...4.1)
project(consumer LANGUAGES CXX CUDA)

if(CUBBY_FROM STREQUAL "package")
  find_package(cubby 0.1 REQUIRED OPTIONAL_COMPONENTS sharded)
elseif(CUBBY_FROM STREQUAL "git")
  include(FetchContent)
  FetchContent_Declare(cubby GIT_REPOSITORY "${CUBBY_LOCATION}" GIT_TAG main)
  FetchContent_MakeAvailable(cubby)
else()
  add_subdirectory("${CUBBY_LOCATION}" cubby)
endif()

if(TARGET core_tests OR TARGET quickstart OR DEFINED Catch2_DIR)
  message(FATAL_ERROR "cubby's own programs reached a consumer")
endif()

add_executable(with_nvcc main.cu)
add_executable(host_only host_only.cpp)
target_link_libraries(with_nvcc PRIVATE cubby::cubby)
target_link_libraries(host_only PRIVATE cubby::cubby)

if(cubby_sharded_FOUND AND MPI_CXX_FOUND)
  add_executable(sharded sharded.cpp)
  target_link_libraries(sharded PRIVATE cubby::sharded)
endif()
