include("${PROJECT_SOURCE_DIR}/cmake/catch2.cmake")
include(programs.cmake)

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(few_cores OFF)
if(cores LESS_EQUAL 4)
  set(few_cores ON)
endif()
option(CUBBY_JOIN_TESTS "Compile each host-only program's .cu tests as one file, which takes less CPU time" ${few_cores})

set(CUBBY_TEST_SPACES auto CACHE STRING
    "The spaces to build tests for: host, device, both, or auto for both only where there is a GPU")
set(spaces ${CUBBY_TEST_SPACES})
if(spaces STREQUAL auto)
  set(spaces host)
  if(cubby_has_gpu OR "$ENV{CUBBY_REQUIRE_GPU}" STREQUAL 1)
    set(spaces both)
  endif()
elseif(NOT spaces MATCHES "^(host|device|both)$")
  message(FATAL_ERROR "CUBBY_TEST_SPACES is '${spaces}', but must be host, device, both or auto")
endif()
message(STATUS "Spaces that the tests are built for: ${spaces}")
string(COMPARE NOTEQUAL ${spaces} host device_tests)
string(COMPARE NOTEQUAL ${spaces} device host_tests)

# What every test program links.
add_library(test_support OBJECT support/operator_new.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC cubby::cubby)
target_compile_definitions(test_support PUBLIC CATCH_CONFIG_ENABLE_PAIR_STRINGMAKER
                           CATCH_CONFIG_ENABLE_TUPLE_STRINGMAKER CATCH_CONFIG_ENABLE_OPTIONAL_STRINGMAKER
                           $<$<NOT:$<BOOL:${host_tests}>>:CUBBY_TEST_DEVICE_ONLY>)

if(NOT device_tests)
  # cubby's own headers are left out, so that a test may set their macros.
  file(CONFIGURE OUTPUT test_headers.cpp CONTENT "")
  add_library(test_headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/test_headers.cpp")
  target_link_libraries(test_headers PRIVATE test_support Catch2::Catch2)
  target_precompile_headers(test_headers PRIVATE
    <catch2/catch_template_test_macros.hpp> <catch2/generators/catch_generators.hpp>
    <catch2/matchers/catch_matchers_exception.hpp> <catch2/matchers/catch_matchers_string.hpp>
    <cuda/std/bit> <cuda/std/type_traits> <cuda_runtime_api.h>
    <algorithm> <filesystem> <functional> <future> <map> <random> <sstream> <unordered_map>)
endif()

# Each folder of the library has a folder of tests, with a CMakeLists.txt if it needs more than that.
file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include/cubby"
     "${PROJECT_SOURCE_DIR}/include/cubby/*")
list(FILTER parts EXCLUDE REGEX "\\.")
foreach(part IN LISTS parts)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt")
    add_subdirectory(${part})
  elseif(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${part}")
    cubby_add_part_tests(${part})
  endif()
endforeach()
cubby_add_tests(temporary_tests core SOURCES mixed/temporaries.cu mixed/accessors.cu)
cubby_add_tests(soak_tests core SERIAL SOURCES mixed/soak.cu)

if(TARGET CUDA::nvrtc)
  cubby_add_tests(nvrtc_tests core PLAIN SOURCES nvrtc/views.cu)
  target_link_libraries(nvrtc_tests PRIVATE CUDA::nvrtc)
  set(folders "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
  list(APPEND folders ${cccl_folders})
  list(TRANSFORM folders REPLACE ".+" "\"-I\\0\"")
  list(JOIN folders "," folders)
  file(CONFIGURE OUTPUT nvrtc/include_options.hpp CONTENT "#define NVRTC_INCLUDES ${folders}\n")
  target_include_directories(nvrtc_tests PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
else()
  cubby_skip_test("core: the views compile under NVRTC" core NVRTC)
endif()

# Machines that no test runs on: with two GPUs, without pools, or with a peer that dies.
add_executable(mock_tests mock/runtime.cpp mock/machines.cpp $<$<BOOL:${cubby_has_nccl}>:mock/nccl.cpp>)
target_link_libraries(mock_tests PRIVATE test_support Catch2::Catch2WithMain
                                         $<TARGET_NAME_IF_EXISTS:cubby::sharded>)
cubby_add_to_part(core mock_tests)
catch_discover_tests(mock_tests TEST_PREFIX "core: mock: " PROPERTIES LABELS core)

# Each of these damages or ends its process.
add_executable(process_scenarios core/process_scenarios.cu)
target_include_directories(process_scenarios PRIVATE .)
target_link_libraries(process_scenarios PRIVATE cubby::cubby)
cubby_add_to_part(core process_scenarios)
foreach(scenario kernel_fault exit_while_pending exit_during_lookups device_reset no_device range_check)
  add_test(NAME "core: ${scenario}" COMMAND process_scenarios ${scenario})
  set_tests_properties("core: ${scenario}" PROPERTIES LABELS core SKIP_RETURN_CODE ${skipped})
endforeach()
set_tests_properties("core: no_device" PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

add_subdirectory(c)
include(build_checks.cmake)
include(doc_snippets.cmake)

if(CUBBY_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()

# For scripts/check_gpu.sh: the parts, and each program's part, whether it runs alone, and path.
get_property(parts GLOBAL PROPERTY cubby_parts)
list(JOIN parts "\n" parts)
file(GENERATE OUTPUT parts.txt CONTENT "${parts}\n")
get_property(programs GLOBAL PROPERTY cubby_gpu_programs)
file(GENERATE OUTPUT gpu_programs.txt CONTENT "${programs}")
