# These examples check their own results.
foreach(pair core:quickstart hash:voxel_blocks soa:strip_clusters embedding:embedding_lookup
             relational:voxel_downsample sparse:heat_equation sparse:multigrid model:stiff_ensemble
             c_api:embedding_lookup_c)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair label example)
  add_test(NAME "${label}: example ${example}" COMMAND ${example})
  set_tests_properties("${label}: example ${example}" PROPERTIES LABELS ${label})
  cubby_add_to_part(${label} ${example})
endforeach()

# These are compared with SciPy, scikit-image and pandas.
cubby_add_pytest("sparse: example matrix_add" sparse test_matrix_add.py matrix_add)
cubby_add_pytest("hash: example remap_labels" hash test_remap_labels.py remap_labels)
cubby_add_pytest("relational: example tpch" relational test_tpch.py tpch)

if(TARGET embedding_redis)
  cubby_add_pytest("embedding: example embedding_redis" embedding test_embedding_redis.py embedding_redis)
else()
  cubby_skip_test("embedding: example embedding_redis" embedding "hiredis and CLI11")
endif()
