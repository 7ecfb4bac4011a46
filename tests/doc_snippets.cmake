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

file(CONFIGURE OUTPUT snippets.cu CONTENT "@program@" @ONLY)
add_library(doc_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.cu")
target_link_libraries(doc_snippets PRIVATE cubby::cubby $<TARGET_NAME_IF_EXISTS:cubby::sharded>)
# The snippets use every part, so this assembles its kernels even where the tests are only PTX.
set_target_properties(doc_snippets PROPERTIES CUDA_ARCHITECTURES 75-real)

enable_language(C)
cubby_read_snippets(docs/bindings.md c body)
string(REPLACE "@" "" body "${body}")
file(CONFIGURE OUTPUT snippets.c CONTENT "#include <stdio.h>\n#include \"cubby.h\"\nvoid page(void) {\n@body@}\n" @ONLY)
add_library(c_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.c")
target_include_directories(c_snippets PRIVATE "${PROJECT_SOURCE_DIR}/examples/c_api")
