cubby_add_tests(c_api_tests c_api PLAIN SOURCES api.cu)
target_link_libraries(c_api_tests PRIVATE cubby::c)
