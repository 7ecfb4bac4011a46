cubby_add_part_tests(soa)

# pyarrow is both the reader, and the source of the headers that define Arrow's and DLPack's structs.
execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import pyarrow; print(pyarrow.get_include(), end='')"
                OUTPUT_VARIABLE arrow_headers ERROR_QUIET)
set(name "soa: exports are read by pyarrow and NumPy")
if(arrow_headers)
  add_library(soa_exports MODULE ../mixed/soa_exports.cu)
  target_link_libraries(soa_exports PRIVATE cubby::cubby)
  target_include_directories(soa_exports SYSTEM PRIVATE "${arrow_headers}")
  cubby_add_pytest("${name}" soa test_exports.py soa_exports)
else()
  cubby_skip_test("${name}" soa pyarrow)
endif()
