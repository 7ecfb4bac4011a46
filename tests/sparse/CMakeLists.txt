cubby_add_part_tests(sparse)
if(device_tests)
  target_link_libraries(sparse_tests PRIVATE CUDA::cusparse)
  target_compile_definitions(sparse_tests PRIVATE DISABLE_CUSPARSE_DEPRECATED)
endif()

cubby_add_test_program(write_results sparse write_results.cu)
cubby_add_pytest("sparse: operations agree with SciPy" sparse test_scipy.py write_results)
