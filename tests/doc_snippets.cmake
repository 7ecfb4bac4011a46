# Compiles the C++ snippets of the README and the docs, so that they cannot go stale.
#
# A snippet with a main function is a program. In the others, one that defines a kernel or a struct
# goes at file scope, and the rest of a page's snippets follow each other in a function that has these arguments.
set(arguments [[
  cudaStream_t stream, cudaStream_t other_stream, cubby::buffer<int>& ints,
  cubby::buffer<float>& floats, cubby::csr_matrix<double>& a, cubby::csr_matrix<double>& b]])

add_library(doc_snippets OBJECT)
target_link_libraries(doc_snippets PRIVATE cubby::cubby)
target_compile_options(doc_snippets PRIVATE -w)
set(pages README.md docs/core.md docs/hash_map.md docs/sparse.md docs/soa.md docs/embedding.md docs/models.md)
if(MPI_CXX_FOUND)
  list(APPEND pages docs/sharded.md)
  target_link_libraries(doc_snippets PRIVATE cubby::sharded)
endif()
foreach(page IN LISTS pages)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${page}")
  file(READ "${PROJECT_SOURCE_DIR}/${page}" rest)
  set(file_scope "")
  set(body "")
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    set(snippet "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    if(snippet MATCHES "__global__|int main|^struct")
      string(APPEND file_scope "${snippet}")
    else()
      string(APPEND body "${snippet}")
    endif()
  endwhile()

  if(page MATCHES sharded)
    string(PREPEND file_scope "#include <cubby/sharded.cuh>\n")
  endif()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/snippets/${page}.cu")
  file(CONFIGURE OUTPUT "${source}" @ONLY
       CONTENT "#include <cubby/cubby.cuh>\n@file_scope@\nvoid page(@arguments@) {{\n@body@}}\n")
  target_sources(doc_snippets PRIVATE "${source}")
endforeach()
