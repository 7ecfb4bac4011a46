include("${PROJECT_SOURCE_DIR}/cmake/catch2.cmake")
set(skipped 4)  # What Catch2 returns when every test that it ran was skipped.

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(few_cores OFF)
if(cores LESS_EQUAL 4)
  set(few_cores ON)
endif()
option(CUBBY_JOIN_TESTS "Compile each program's CUDA tests as one file, which takes less CPU time" ${few_cores})

# Replaces the .cu files in the list `sources` by one that includes them all.
function(cubby_join_sources name sources)
  set(joined ${${sources}})
  list(FILTER joined INCLUDE REGEX "\\.cu$")
  list(FILTER ${sources} EXCLUDE REGEX "\\.cu$")
  list(TRANSFORM joined REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"  // NOLINT\n")
  list(JOIN joined "" joined)
  set(file "${PROJECT_BINARY_DIR}/tests/joined/${name}.cu")
  file(CONFIGURE OUTPUT "${file}" CONTENT "${joined}")
  set(${sources} ${${sources}} "${file}" PARENT_SCOPE)
endfunction()

# What every test program links.
add_library(test_support OBJECT support/operator_new.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC cubby::cubby)

# cubby_add_tests(<name> <label> [SERIAL] SOURCES ...)
function(cubby_add_tests name label)
  cmake_parse_arguments(PARSE_ARGV 2 arg SERIAL "" SOURCES)
  if(CUBBY_JOIN_TESTS)
    cubby_join_sources(${name} arg_SOURCES)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support Catch2::Catch2WithMain)
  cubby_use_openmp(${name})
  catch_discover_tests(${name} TEST_PREFIX "${label}: "
                       PROPERTIES LABELS ${label} SKIP_RETURN_CODE ${skipped} RUN_SERIAL ${arg_SERIAL})
endfunction()

function(cubby_skip_test name label needs)
  add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" -E echo "skipped: needs ${needs}")
  set_tests_properties("${name}" PROPERTIES LABELS ${label} SKIP_REGULAR_EXPRESSION skipped)
endfunction()

find_package(Python3 COMPONENTS Interpreter)
set(pytest_missing ON)
if(Python3_FOUND)
  execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import pytest" RESULT_VARIABLE pytest_missing
                  OUTPUT_QUIET ERROR_QUIET)
endif()

# Runs a pytest file, which finds the target `program` in CUBBY_PROGRAM. pytest returns 5 if a missing
# package skips the file.
function(cubby_add_pytest name label file program)
  if(pytest_missing)
    cubby_skip_test("${name}" ${label} "Python and pytest")
  else()
    add_test(NAME "${name}" COMMAND "${Python3_EXECUTABLE}" -B -m pytest -q -p no:cacheprovider
                                    "${CMAKE_CURRENT_SOURCE_DIR}/${file}")
    set_tests_properties("${name}" PROPERTIES LABELS ${label} SKIP_RETURN_CODE 5
                         ENVIRONMENT "CUBBY_PROGRAM=$<TARGET_FILE:${program}>")
  endif()
endfunction()

cubby_add_tests(core_tests core SOURCES core/memory.cu core/transfer.cu core/allocation.cu core/streams.cu
                core/numbers.cpp core/completion.cpp)
cubby_add_tests(hash_tests hash SOURCES hash/map.cu hash/types.cu hash/random_packed.cu hash/random_wide.cu
                hash/view.cu hash/async.cu hash/remap.cu hash/allocation.cu hash/streams.cu)
cubby_add_tests(sparse_tests sparse SOURCES sparse/geam.cu sparse/types.cu sparse/async.cu sparse/structure.cu
                sparse/allocation.cu sparse/streams.cu sparse/cusparse.cu sparse/market.cpp)
target_link_libraries(sparse_tests PRIVATE CUDA::cusparse)
target_compile_definitions(sparse_tests PRIVATE DISABLE_CUSPARSE_DEPRECATED)
cubby_add_tests(soa_tests soa SOURCES soa/container.cu soa/algorithms.cu soa/transfer.cu soa/allocation.cu
                soa/streams.cu)
cubby_add_tests(embedding_tests embedding SOURCES embedding/store.cu embedding/policy.cu embedding/random.cu
                embedding/concurrent.cu embedding/async.cu embedding/allocation.cu)
add_subdirectory(model)
add_subdirectory(sharded)
cubby_add_tests(soak_tests core SERIAL SOURCES mixed/soak.cu)

# These take most of a GPU's memory.
cubby_add_tests(hash_huge_tests hash SERIAL SOURCES hash/huge.cu)
cubby_add_tests(sparse_huge_tests sparse SERIAL SOURCES sparse/huge.cu)

# Each of these damages or ends its process.
add_executable(process_scenarios core/process_scenarios.cu)
target_include_directories(process_scenarios PRIVATE .)
target_link_libraries(process_scenarios PRIVATE cubby::cubby)
foreach(scenario kernel_fault exit_while_pending no_device range_check)
  add_test(NAME "core: ${scenario}" COMMAND process_scenarios ${scenario})
  set_tests_properties("core: ${scenario}" PROPERTIES LABELS core SKIP_RETURN_CODE ${skipped})
endforeach()
set_tests_properties("core: no_device" PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

include(build_checks.cmake)
include(doc_snippets.cmake)

if(CUBBY_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
