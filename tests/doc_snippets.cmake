# Compiles the C++ and C snippets of the README and the docs, so that they cannot go stale.

# Sets `found` to the snippets of `page`, each followed by a line of @.
function(cubby_read_snippets page language found)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${page}")
  file(READ "${PROJECT_SOURCE_DIR}/${page}" rest)
  set(snippets "")
  while(rest MATCHES "```${language}\n([^`]*)```(.*)")
    string(APPEND snippets "${CMAKE_MATCH_1}@\n")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  set(${found} "${snippets}" PARENT_SCOPE)
endfunction()

# Each page gets a namespace. Snippets that define a kernel, a struct or main go there, and the rest
# follow each other in a function that has these arguments.
set(arguments [[
  cudaStream_t stream, cudaStream_t other_stream, cubby::buffer<int>& ints,
  cubby::buffer<float>& floats, cubby::csr_matrix<double>& a, cubby::csr_matrix<double>& b]])
set(program [[
#include <cubby/cubby.cuh>
#include <cubby/sharded.cuh>
#pragma nv_diag_suppress declared_but_not_referenced, set_but_not_used
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
]])

file(GLOB pages CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/docs/*.md")
if(NOT MPI_CXX_FOUND)
  list(REMOVE_ITEM pages docs/sharded.md)
endif()
foreach(page README.md ${pages})
  cubby_read_snippets(${page} cpp rest)
  set(file_scope "")
  set(body "")
  while(rest MATCHES "^([^@]*)@\n(.*)")
    set(snippet "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    if(snippet MATCHES "__global__|int main|^struct")
      string(APPEND file_scope "${snippet}")
    else()
      string(APPEND body "${snippet}")
    endif()
  endwhile()
  string(MAKE_C_IDENTIFIER ${page} name)
  string(APPEND program "namespace ${name} {\n${file_scope}\nvoid page(${arguments}) {{\n${body}}}\n}\n")
endforeach()

string(APPEND program "#include \"mixed/kernels.cu\"\n")

file(CONFIGURE OUTPUT snippets.cu CONTENT "@program@" @ONLY)
add_library(doc_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.cu")
target_link_libraries(doc_snippets PRIVATE cubby::cubby $<TARGET_NAME_IF_EXISTS:cubby::sharded>)
target_include_directories(doc_snippets PRIVATE .)
# With mixed/kernels.cu they launch every kernel, so this assembles each even where the rest is only PTX.
set_target_properties(doc_snippets PROPERTIES CUDA_ARCHITECTURES 75-real)
add_test(NAME "core: every kernel is compiled"
         COMMAND "${PROJECT_SOURCE_DIR}/scripts/check_kernels.sh" $<TARGET_OBJECTS:doc_snippets>)
set_tests_properties("core: every kernel is compiled" PROPERTIES LABELS "core;compile")

enable_language(C)
cubby_read_snippets(docs/c.md c body)
string(REPLACE "@" "" body "${body}")
file(CONFIGURE OUTPUT snippets.c CONTENT "#include <stdio.h>\n#include \"cubby.h\"\nvoid page(void) {\n@body@}\n" @ONLY)
add_library(c_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.c")
target_include_directories(c_snippets PRIVATE "${PROJECT_SOURCE_DIR}/examples/c_api")
