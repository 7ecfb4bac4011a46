# The functions that make test programs and register their tests.

set(skipped 4)  # What Catch2 returns when every test that it ran was skipped.

# Has the target `<part>_programs` build these too. Every program that a part's tests run needs this.
function(cubby_add_to_part part)
  if(NOT TARGET ${part}_programs)
    add_custom_target(${part}_programs)
    set_property(GLOBAL APPEND PROPERTY cubby_parts ${part})
  endif()
  add_dependencies(${part}_programs ${ARGN})
endfunction()

function(cubby_skip_test name part needs)
  add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" -E echo "skipped: needs ${needs}")
  set_tests_properties("${name}" PROPERTIES LABELS ${part} SKIP_REGULAR_EXPRESSION skipped)
endfunction()

# Stands for device-space tests that were not built.
function(cubby_skip_device_test name part)
  add_test(NAME "${name}" COMMAND sh -c "echo 'Needs a GPU, and was not built: see CUBBY_TEST_SPACES'
                                         test \"$CUBBY_REQUIRE_GPU\" = 1 && exit 1 || exit ${skipped}")
  set_tests_properties("${name}" PROPERTIES LABELS ${part} SKIP_RETURN_CODE ${skipped})
endfunction()

# A program that links `test_support`. For the host space alone, the C++ compiler builds its .cu files.
function(cubby_add_test_program name part)
  set(sources ${ARGN})
  # nvcc 13.0's front end can loop for ever on so large a file.
  if(CUBBY_JOIN_TESTS AND NOT device_tests)
    cubby_join_sources(${name}.cpp sources)
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support)
  cubby_add_to_part(${part} ${name})
  if(NOT device_tests)
    list(FILTER sources INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
    target_precompile_headers(${name} REUSE_FROM test_headers)
  endif()
endfunction()

# cubby_add_tests(<name> <part> [SERIAL] [PLAIN] SOURCES ...)
# SERIAL tests run with no other beside them. scripts/check_gpu.sh runs a program again under its
# sanitizers and for older GPUs, unless it is PLAIN.
function(cubby_add_tests name part)
  cmake_parse_arguments(PARSE_ARGV 2 arg "SERIAL;PLAIN" "" SOURCES)
  cubby_add_test_program(${name} ${part} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain)
  catch_discover_tests(${name} TEST_PREFIX "${part}: "
                       PROPERTIES LABELS ${part} SKIP_RETURN_CODE ${skipped} RUN_SERIAL ${arg_SERIAL})
  if(NOT device_tests)
    cubby_skip_device_test("${part}: ${name} - device_space" ${part})
  elseif(NOT arg_PLAIN)
    set_property(GLOBAL APPEND_STRING PROPERTY cubby_gpu_programs
                 "${part} ${arg_SERIAL} $<PATH:RELATIVE_PATH,$<TARGET_FILE:${name}>,${PROJECT_BINARY_DIR}>\n")
  endif()
endfunction()

# Makes `<part>_tests` of the files under tests/<part> that have no main function. Those named huge*.cu
# take most of a GPU's memory, and go into `<part>_huge_tests`.
function(cubby_add_part_tests part)
  set(folder "${PROJECT_SOURCE_DIR}/tests/${part}")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${folder}/*.cu" "${folder}/*.cpp")
  set(sources "")
  set(huge "")
  foreach(file IN LISTS files)
    file(STRINGS "${file}" has_main REGEX "^int main\\(")
    if(file MATCHES "/huge[^/]*\\.cu$")
      list(APPEND huge "${file}")
    elseif(NOT has_main AND (host_tests OR file MATCHES "\\.cu$"))
      list(APPEND sources "${file}")
    endif()
  endforeach()
  cubby_add_tests(${part}_tests ${part} SOURCES ${sources})
  if(huge AND device_tests)
    cubby_add_tests(${part}_huge_tests ${part} SERIAL PLAIN SOURCES ${huge})
  elseif(huge)
    cubby_skip_device_test("${part}: ${part}_huge_tests - device_space" ${part})
  endif()
endfunction()

find_package(Python3 COMPONENTS Interpreter)
set(pytest_missing ON)
if(Python3_FOUND)
  execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import pytest" RESULT_VARIABLE pytest_missing
                  OUTPUT_QUIET ERROR_QUIET)
endif()

# Runs a pytest file, which finds the target `program` in CUBBY_PROGRAM. pytest returns 5 if a missing
# package skips the file.
function(cubby_add_pytest name part file program)
  if(pytest_missing)
    cubby_skip_test("${name}" ${part} "Python and pytest")
  else()
    add_test(NAME "${name}" COMMAND "${Python3_EXECUTABLE}" -B -m pytest -q -p no:cacheprovider
                                    "${CMAKE_CURRENT_SOURCE_DIR}/${file}")
    set_tests_properties("${name}" PROPERTIES LABELS ${part} SKIP_RETURN_CODE 5
                         ENVIRONMENT "CUBBY_PROGRAM=$<TARGET_FILE:${program}>")
    cubby_add_to_part(${part} ${program})
  endif()
endfunction()
