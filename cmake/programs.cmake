# Settings for cubby's own tests, examples and benchmarks. None of this reaches a consumer.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(cubby_choose_architecture ON)
endif()
if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
enable_language(CUDA)
set(cubby_has_gpu OFF)
if(CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
  set(cubby_has_gpu ON)
endif()
if(cubby_choose_architecture)
  # CMake refuses "native" on a machine with no GPU.
  set(cubby_architecture 75)
  if(cubby_has_gpu)
    set(cubby_architecture native)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${cubby_architecture} CACHE STRING "CUDA architectures" FORCE)
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${CUBBY_WARNINGS_AS_ERRORS})
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic>"
                    "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=-Wall,-Wextra>"
                    "$<$<COMPILE_LANG_AND_ID:CUDA,Clang>:-Wall;-Wextra;-Wno-unknown-cuda-version>")
if(CUBBY_WARNINGS_AS_ERRORS)
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=-Werror>")
endif()

find_package(OpenMP COMPONENTS CXX)

# Spreads a target's host-space calls over the cores, if the compiler has OpenMP.
function(cubby_use_openmp target)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
    target_compile_options(${target} PRIVATE
                           "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=${OpenMP_CXX_FLAGS}>")
  endif()
endfunction()

# Replaces the .cu files in the list named `variable` by `file`, which includes them all.
function(cubby_join_sources file variable)
  set(kept ${${variable}})
  list(FILTER kept EXCLUDE REGEX "\\.cu$")
  set(includes "")
  foreach(source IN LISTS ${variable})
    if(NOT source IN_LIST kept)
      cmake_path(ABSOLUTE_PATH source)
      string(APPEND includes "#include \"${source}\"\n")
    endif()
  endforeach()
  set(file "${PROJECT_BINARY_DIR}/joined/${file}")
  file(CONFIGURE OUTPUT "${file}" CONTENT "${includes}")
  set(${variable} ${kept} "${file}" PARENT_SCOPE)
endfunction()
