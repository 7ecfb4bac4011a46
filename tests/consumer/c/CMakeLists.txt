# A project in plain C, which needs neither a C++ compiler nor the CUDA toolkit.
cmake_minimum_required(VERSION 3.25...4.1)
project(c_consumer LANGUAGES C)

find_package(cubby REQUIRED COMPONENTS c)
add_executable(c_consumer ../../../examples/embedding_lookup_c/main.c)
target_link_libraries(c_consumer PRIVATE cubby::c)
