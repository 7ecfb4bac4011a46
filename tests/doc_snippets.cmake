# Builds and runs the C++ and C snippets of the README and the docs, so that they cannot go stale,
# and those of the last release, so that its programs keep working.

find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  cubby_skip_test("core: the manual's snippets, and every kernel, are compiled" core "Python 3.10")
  return()
endif()

set(script "${PROJECT_SOURCE_DIR}/scripts/doc_snippets.py")
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md"
     release/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${script}" ${pages})
execute_process(COMMAND "${Python3_EXECUTABLE}" "${script}" write "${CMAKE_CURRENT_BINARY_DIR}"
                OUTPUT_VARIABLE cpp_pages COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import pyarrow; print(pyarrow.get_include(), end='')"
                OUTPUT_VARIABLE arrow_headers ERROR_QUIET)

add_library(doc_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.cu")
target_link_libraries(doc_snippets PUBLIC cubby::cubby $<TARGET_NAME_IF_EXISTS:cubby::sharded>)
target_include_directories(doc_snippets PRIVATE .)
target_include_directories(doc_snippets SYSTEM PRIVATE ${arrow_headers})

# With mixed/kernels.cu they launch every kernel, so this assembles each even where the rest is only PTX.
set(architectures 75-real)
if(cubby_has_gpu)
  list(APPEND architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
elseif(device_tests AND CMAKE_CUDA_ARCHITECTURES MATCHES "^[0-9]")
  list(APPEND architectures ${CMAKE_CUDA_ARCHITECTURES})
endif()
list(REMOVE_DUPLICATES architectures)
set_target_properties(doc_snippets PROPERTIES CUDA_ARCHITECTURES "${architectures}")
if(NOT architectures STREQUAL 75-real)
  target_compile_options(doc_snippets PRIVATE $<$<CUDA_COMPILER_ID:NVIDIA>:--threads=0>)
endif()
add_test(NAME "core: every kernel is compiled"
         COMMAND "${PROJECT_SOURCE_DIR}/scripts/check_kernels.sh" $<TARGET_OBJECTS:doc_snippets>)
set_tests_properties("core: every kernel is compiled" PROPERTIES LABELS "core;compile")

add_executable(doc_programs)
target_link_libraries(doc_programs PRIVATE doc_snippets)

# cubby_add_page_test(<page> <part> <program> [OPTIONS <of the script> ...] [LAUNCHER <command> ...])
# Sets `page_test` to the test's name.
function(cubby_add_page_test page part program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "OPTIONS;LAUNCHER")
  cmake_path(GET page FILENAME name)
  set(labels ${part})
  if(page MATCHES "/tests/release/[^/]*$")
    set(name "the released ${name}")
    list(APPEND labels release)
  endif()
  set(page_test "${part}: snippets of ${name}" PARENT_SCOPE)
  add_test(NAME "${part}: snippets of ${name}"
           COMMAND "${Python3_EXECUTABLE}" "${script}" run ${arg_OPTIONS} "${page}" ${arg_LAUNCHER}
                   $<TARGET_FILE:${program}>)
  set_tests_properties("${part}: snippets of ${name}" PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE ${skipped})
  cubby_add_to_part(${part} ${program})
endfunction()

foreach(page IN LISTS cpp_pages)
  cmake_path(GET page STEM name)
  if(name STREQUAL "hash_map")
    cubby_add_page_test("${page}" hash doc_programs)
  elseif(name MATCHES "^(models|solve)$")
    cubby_add_page_test("${page}" model doc_programs OPTIONS --file robertson.so $<TARGET_FILE:robertson_double>)
    cubby_add_to_part(model robertson_double)
  elseif(name STREQUAL "sharded" AND MPI_CXX_FOUND)
    cubby_add_page_test("${page}" sharded doc_programs LAUNCHER "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} 2)
    get_directory_property(mpi_settings DIRECTORY sharded DEFINITION mpi_settings)
    set_tests_properties("${page_test}" PROPERTIES PROCESSORS 2 RESOURCE_LOCK mpi
                         ENVIRONMENT "${mpi_settings}")
  elseif(IS_DIRECTORY "${PROJECT_SOURCE_DIR}/include/cubby/${name}")
    cubby_add_page_test("${page}" ${name} doc_programs)
  else()
    cubby_add_page_test("${page}" core doc_programs)
  endif()
endforeach()

enable_language(C)
foreach(program c_md_1 released_c_md_1)
  add_executable(${program} "${CMAKE_CURRENT_BINARY_DIR}/${program}.c")
  target_link_libraries(${program} PRIVATE cubby::c)
endforeach()
cubby_add_page_test("${PROJECT_SOURCE_DIR}/docs/c.md" c_api c_md_1)
cubby_add_page_test("${CMAKE_CURRENT_SOURCE_DIR}/release/c.md" c_api released_c_md_1)
