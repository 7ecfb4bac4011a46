# These examples check their own results.
foreach(pair core:quickstart hash:touching_labels soa:strip_clusters embedding:embedding_lookup)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair label example)
  add_test(NAME "${label}: example ${example}" COMMAND ${example})
  set_tests_properties("${label}: example ${example}" PROPERTIES LABELS ${label})
endforeach()

# These are compared with SciPy and scikit-image. pytest returns 5 if a missing package skips a file.
find_package(Python3 COMPONENTS Interpreter)
set(pytest_missing ON)
if(Python3_FOUND)
  execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import pytest" RESULT_VARIABLE pytest_missing
                  OUTPUT_QUIET ERROR_QUIET)
endif()
foreach(pair sparse:matrix_add hash:remap_labels)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair label example)
  set(name "${label}: example ${example}")
  if(pytest_missing)
    add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" -E echo "skipped: needs Python and pytest")
    set_tests_properties("${name}" PROPERTIES LABELS ${label} SKIP_REGULAR_EXPRESSION skipped)
  else()
    add_test(NAME "${name}" COMMAND "${Python3_EXECUTABLE}" -B -m pytest -q -p no:cacheprovider
                                    "${CMAKE_CURRENT_SOURCE_DIR}/test_${example}.py")
    set_tests_properties("${name}" PROPERTIES LABELS ${label} SKIP_RETURN_CODE 5
                         ENVIRONMENT "CUBBY_EXAMPLE=$<TARGET_FILE:${example}>")
  endif()
endforeach()
