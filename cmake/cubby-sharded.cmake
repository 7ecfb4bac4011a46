# Defines cubby::sharded, which adds whichever of MPI and NCCL are installed, if either is.
find_package(MPI QUIET COMPONENTS CXX)
find_path(CUBBY_NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT} ENV NCCL_ROOT ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES include)
find_library(CUBBY_NCCL_LIBRARY NAMES nccl libnccl.so.2
             HINTS ${NCCL_ROOT} ENV NCCL_ROOT "${CUDAToolkit_LIBRARY_DIR}" PATH_SUFFIXES lib)
set(cubby_has_nccl OFF)
if(CUBBY_NCCL_INCLUDE_DIR AND CUBBY_NCCL_LIBRARY)
  set(cubby_has_nccl ON)
endif()

if(NOT TARGET cubby::sharded AND (MPI_CXX_FOUND OR cubby_has_nccl))
  add_library(cubby::sharded INTERFACE IMPORTED GLOBAL)
  target_link_libraries(cubby::sharded INTERFACE cubby::cubby)
  if(MPI_CXX_FOUND)
    target_link_libraries(cubby::sharded INTERFACE MPI::MPI_CXX)
  endif()
  if(cubby_has_nccl)
    target_include_directories(cubby::sharded INTERFACE "${CUBBY_NCCL_INCLUDE_DIR}")
    target_link_libraries(cubby::sharded INTERFACE "${CUBBY_NCCL_LIBRARY}")
  endif()
endif()
