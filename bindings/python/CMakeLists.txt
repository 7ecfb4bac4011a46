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

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS cpp/module.cpp cpp/allocators.cpp ${sources})
get_target_property(nanobind_library _core LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind)
set_target_properties(${nanobind_library} PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
target_link_libraries(_core PRIVATE cubby::cubby)
install(TARGETS _core LIBRARY DESTINATION cubby)

# `solve` compiles models as it runs, and users compile kernels.
install(DIRECTORY "${library}/include" DESTINATION cubby)
