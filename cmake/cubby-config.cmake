include("${CMAKE_CURRENT_LIST_DIR}/cubby-c-targets.cmake" OPTIONAL)

# A user of the C library alone needs no toolkit.
if(NOT cubby_FIND_COMPONENTS STREQUAL "c")
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(CUDAToolkit 12.6)
  find_dependency(CCCL CONFIG COMPONENTS libcudacxx CUB HINTS "${CUDAToolkit_LIBRARY_DIR}/cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/cubby-targets.cmake")
endif()

foreach(component IN LISTS cubby_FIND_COMPONENTS)
  if(component STREQUAL "sharded")
    include("${CMAKE_CURRENT_LIST_DIR}/cubby-sharded.cmake")
  endif()
  if(TARGET cubby::${component})
    set(cubby_${component}_FOUND TRUE)
  elseif(cubby_FIND_REQUIRED_${component})
    set(cubby_FOUND FALSE)
    set(cubby_NOT_FOUND_MESSAGE
        "There is no component ${component}. sharded needs MPI or NCCL, and c needs CUBBY_BUILD_C=ON.")
  endif()
endforeach()
