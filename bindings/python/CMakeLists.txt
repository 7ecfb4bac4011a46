cmake_minimum_required(VERSION 3.25...4.1)
project(cubby_python LANGUAGES CXX)

option(CUBBY_HOST_ONLY "Leave the GPU out, which builds much faster" OFF)

cmake_path(SET library NORMALIZE "${PROJECT_SOURCE_DIR}/../..")
add_subdirectory("${library}" cubby)
set(CMAKE_CXX_STANDARD 17)
set(sources cpp/group_by.cu cpp/embedding.cu cpp/join.cu cpp/products.cu cpp/sparse_complex.cu cpp/sparse_real.cu
            cpp/hash_map.cu cpp/dense_products.cu cpp/keys.cu cpp/sparse_integer.cu cpp/plans.cu cpp/remap.cu
            cpp/solver.cu cpp/renumber.cu cpp/array.cu cpp/elementwise.cu cpp/memory.cu)
find_package(CUDAToolkit REQUIRED)
if(CUBBY_HOST_ONLY)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
else()
  include("${library}/cmake/programs.cmake")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS cpp/module.cpp cpp/allocators.cpp ${sources})
set_target_properties(nanobind-static PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
target_link_libraries(_core PRIVATE cubby::cubby)
install(TARGETS _core LIBRARY DESTINATION cubby)

# `solve` compiles models as it runs, with the toolkit that built the package.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE folders)
list(APPEND folders ${CUDAToolkit_INCLUDE_DIRS})
list(JOIN folders "\",\"" folders)
set_source_files_properties(cpp/module.cpp PROPERTIES COMPILE_DEFINITIONS "TOOLKIT_INCLUDES=\"${folders}\"")
if(TARGET CUDA::nvrtc)
  nanobind_add_module(_nvrtc NOMINSIZE NB_SUPPRESS_WARNINGS cpp/nvrtc.cpp)
  target_link_libraries(_nvrtc PRIVATE CUDA::nvrtc)
  set_target_properties(_nvrtc PROPERTIES INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}")
  install(TARGETS _nvrtc LIBRARY DESTINATION cubby)
endif()

install(DIRECTORY "${library}/include" DESTINATION cubby)
