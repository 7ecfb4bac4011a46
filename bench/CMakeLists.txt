find_package(benchmark REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cu)
set(cuco_peers hash/cuco_peer.cu relational/cuco_peer.cu)
list(REMOVE_ITEM sources ${cuco_peers})
if(CUBBY_JOIN_TESTS)
  cubby_join_sources(cubby_bench.cu sources)
endif()
add_executable(cubby_bench ${sources})
target_include_directories(cubby_bench PRIVATE .)
target_link_libraries(cubby_bench PRIVATE cubby::cubby cubby::c benchmark::benchmark CUDA::cusparse ${CMAKE_DL_LIBS})
# At -O1, g++ 12 takes CUB's empty launcher for uninitialised.
target_compile_options(cubby_bench PRIVATE --extended-lambda -Xcompiler=-Wno-maybe-uninitialized)
target_compile_definitions(cubby_bench PRIVATE BENCH_PYTHON="${Python3_EXECUTABLE}"
                                               DISABLE_CUSPARSE_DEPRECATED)

# Point CMAKE_PREFIX_PATH or CUCO_ROOT at a folder that has include/cuco.
find_path(CUBBY_CUCO_INCLUDE_DIR cuco/static_map.cuh HINTS "${CUCO_ROOT}" ENV CUCO_ROOT
          PATH_SUFFIXES include)
if(CUBBY_CUCO_INCLUDE_DIR)
  target_sources(cubby_bench PRIVATE ${cuco_peers})
  target_include_directories(cubby_bench SYSTEM PRIVATE "${CUBBY_CUCO_INCLUDE_DIR}")
  target_compile_definitions(cubby_bench PRIVATE BENCH_HAS_CUCO)
  set_source_files_properties(${cuco_peers} PROPERTIES COMPILE_OPTIONS --expt-relaxed-constexpr)
else()
  message(STATUS "cuCollections was not found, so the hash map is compared with the hardware alone")
endif()

find_package(absl QUIET)
if(absl_FOUND)
  target_link_libraries(cubby_bench PRIVATE absl::flat_hash_map)
  target_compile_definitions(cubby_bench PRIVATE BENCH_HAS_ABSEIL)
endif()

add_custom_target(report
  COMMAND cubby_bench --benchmark_out=results.json
  COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/report.py" results.json
          "${PROJECT_SOURCE_DIR}/docs"
  WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" USES_TERMINAL VERBATIM)
