# The C checks, the fuzz target and the benchmark's workload. .ci/native builds and runs them.
cmake_minimum_required(VERSION 3.21)
project(edge_verify_checks C)

add_compile_options(-O2 -Wall -Wextra -Werror)
add_subdirectory(../../firmware firmware)
link_libraries(edge_verify::edge_verify)

add_executable(check check.c ${EDGE_VERIFY_BOARD})
add_executable(workload ../../benchmarks/arm_workload.c ${EDGE_VERIFY_BOARD})
target_include_directories(workload PRIVATE .)

if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzz fuzz.c)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
