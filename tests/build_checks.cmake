# Tests of how the headers compile and link.

# Every header compiles alone: with the C++ compiler, and with nvcc too if it has code for nvcc only.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include"
     "${PROJECT_SOURCE_DIR}/include/*.cuh")
if(NOT MPI_CXX_FOUND)
  list(REMOVE_ITEM headers cubby/sharded/mpi.cuh)
endif()
if(NOT cubby_has_nccl)
  list(REMOVE_ITEM headers cubby/sharded/nccl.cuh)
endif()
foreach(language cpp cu)
  add_library(headers_alone_${language} OBJECT)
  target_link_libraries(headers_alone_${language} PRIVATE cubby::cubby $<TARGET_NAME_IF_EXISTS:cubby::sharded>)
  foreach(header IN LISTS headers)
    file(STRINGS "${PROJECT_SOURCE_DIR}/include/${header}" for_nvcc REGEX "__CUDACC__|__CUDA_ARCH__")
    if(language STREQUAL cu AND NOT for_nvcc)
      continue()
    endif()
    set(source "${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.${language}")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${header}>\n")
    target_sources(headers_alone_${language} PRIVATE "${source}")
  endforeach()
endforeach()
# Nothing links these objects, so NVTX's functions need not be compiled into each.
target_compile_definitions(headers_alone_cpp PRIVATE NVTX_NO_IMPL)

# Most headers lead to this one, which takes most of their time. It is precompiled for those alone.
set(common_header ${headers})
list(FILTER common_header INCLUDE REGEX "^cubby/core/.*/call\\.cuh$")
set(others ${headers})
set(reached ${common_header})
while(reached)
  list(JOIN reached "|" any_reached)
  set(reached "")
  foreach(header IN LISTS others)
    file(STRINGS "${PROJECT_SOURCE_DIR}/include/${header}" found REGEX "^#include <(${any_reached})>")
    if(found)
      list(APPEND reached ${header})
      list(REMOVE_ITEM others ${header})
    endif()
  endforeach()
endwhile()
target_precompile_headers(headers_alone_cpp PRIVATE <${common_header}>)
list(TRANSFORM others REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/alone/\\0.cpp")
set_source_files_properties(${others} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# No two parts use one internal name.
list(TRANSFORM headers REPLACE ".+" "#include <\\0>\n" OUTPUT_VARIABLE includes)
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/alone/everything.cu" CONTENT "${includes}")
target_sources(headers_alone_cu PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/alone/everything.cu")
# The C++ compiler has checked the host side, so nvcc need only do the device side.
set_target_properties(headers_alone_cu PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 75-virtual)

# Files built by nvcc and by the C++ compiler share containers.
foreach(language cpp cu)
  set(stage stage_${language})
  add_library(${stage} OBJECT mixed/stage.${language})
  target_compile_definitions(${stage} PRIVATE STAGE=${stage})
  target_link_libraries(${stage} PRIVATE cubby::cubby)
  list(APPEND stages $<TARGET_OBJECTS:${stage}>)
endforeach()
cubby_add_tests(mixed_tests core PLAIN SOURCES mixed/together.cu ${stages})

add_library(extended_lambda OBJECT mixed/extended_lambda.cu)
target_link_libraries(extended_lambda PRIVATE cubby::cubby)
target_compile_options(extended_lambda PRIVATE $<$<CUDA_COMPILER_ID:NVIDIA>:--extended-lambda>)
cubby_add_to_part(core extended_lambda)

# Results do not depend on what an optimiser may do short of fast math.
add_executable(optimised mixed/optimised.cpp)
target_link_libraries(optimised PRIVATE cubby::cubby)
target_compile_options(optimised PRIVATE -O3 -march=native -ffp-contract=fast)
cubby_add_to_part(core optimised)
add_test(NAME "core: results survive optimisation" COMMAND optimised)
set_tests_properties("core: results survive optimisation" PROPERTIES LABELS core)

cubby_add_pytest("core: the check of the layers can fail" core mixed/test_layers.py optimised)

set(name "core: misuse gives one static_assert")
cubby_add_pytest("${name}" core mixed/test_misuse.py optimised)
set(folders "${PROJECT_SOURCE_DIR}/include" ${CUDAToolkit_INCLUDE_DIRS})
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
list(APPEND folders ${cccl_folders})
list(JOIN folders "|-I" folders)
set_tests_properties("${name}" PROPERTIES LABELS "core;compile"
                     ENVIRONMENT "CUBBY_COMPILE=${CMAKE_CXX_COMPILER}|-I${folders}")

# The host space under sanitizers. Built by the C++ compiler alone, these programs also show that it
# needs no CUDA library.
option(CUBBY_SANITIZER_TESTS "Also build host-space tests with sanitizers" OFF)
if(CUBBY_SANITIZER_TESTS)
  # The tests in which threads share a container, and those with the most awkward input.
  set(thread_sources core/completion.cpp embedding/concurrent.cu)
  set(address_sources embedding/random.cu hash/random_packed.cu hash/random_wide.cu model/events.cu
                      relational/any_group_by.cu relational/any_join.cu relational/long_strings.cu
                      soa/algorithms.cu sparse/geam.cu sparse/structure.cu sparse/market.cpp)
  foreach(kind thread address)
    set(target ${kind}_sanitizer_tests)
    cubby_join_sources(${target}.cpp ${kind}_sources)
    add_executable(${target} ${${kind}_sources})
    cubby_add_to_part(core ${target})
    set(flags -g1 -fsanitize=${kind} -fno-sanitize-recover=all)
    if(kind STREQUAL address)
      # Under TSan, UBSan's own checks show as races. Optimising them takes longer than it saves.
      list(APPEND flags -fsanitize=undefined -O0)
    endif()
    target_compile_options(${target} PRIVATE ${flags})
    target_link_options(${target} PRIVATE ${flags})
    target_link_libraries(${target} PRIVATE test_support Catch2::Catch2WithMain)
    add_test(NAME "core: ${kind} sanitizer" COMMAND ${target})
    set_tests_properties("core: ${kind} sanitizer" PROPERTIES LABELS core COST 100
                         ENVIRONMENT CUBBY_BRIEF_TESTS=1)
  endforeach()
endif()
