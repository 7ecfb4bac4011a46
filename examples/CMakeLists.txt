foreach(example quickstart matrix_add remap_labels touching_labels strip_clusters embedding_lookup
                stiff_ensemble)
  add_executable(${example} ${example}/main.cu)
  target_include_directories(${example} PRIVATE common)
  target_link_libraries(${example} PRIVATE cubby::cubby)
  cubby_use_openmp(${example})
endforeach()

if(MPI_CXX_FOUND)
  add_executable(sharded_count sharded_count/main.cu)
  target_include_directories(sharded_count PRIVATE common)
  target_link_libraries(sharded_count PRIVATE cubby::sharded)
endif()

add_subdirectory(c_api)

add_custom_target(run_quickstart COMMAND quickstart USES_TERMINAL)
