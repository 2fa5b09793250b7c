# The C library: edge_verify::edge_verify is static, and edge_verify::shared is shared.
cmake_minimum_required(VERSION 3.21)
project(edge_verify VERSION 0.3.1 LANGUAGES C)
include(GNUInstallDirs)

get_property(has_shared_libraries GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
set(is_host_build OFF)
if(PROJECT_IS_TOP_LEVEL AND has_shared_libraries)
    set(is_host_build ON)
endif()
option(EDGE_VERIFY_SHARED "Build the shared library" ${is_host_build})
option(EDGE_VERIFY_CLAIM "Build the command edge_verify_claim" ${is_host_build})
set(EDGE_VERIFY_IMAGE "" CACHE FILEPATH "Build the device example, with this image in it")

cmake_path(SET source_dir NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../firmware_bindings/c)
file(GLOB sources CONFIGURE_DEPENDS ${source_dir}/*.c)
file(GLOB headers ${source_dir}/edge_verify*.h)
add_library(edge_verify_objects OBJECT ${sources})
target_compile_features(edge_verify_objects PRIVATE c_std_11)
# The kernels round and check for NaN in ways that a project's -ffast-math would break.
target_compile_options(edge_verify_objects PRIVATE
    -O2 -fno-fast-math -ffp-contract=fast -ffunction-sections -fdata-sections)

function(add_edge_verify_library target name kind)
    add_library(${target} ${kind} $<TARGET_OBJECTS:edge_verify_objects>)
    add_library(edge_verify::${name} ALIAS ${target})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME edge_verify EXPORT_NAME ${name})
    target_include_directories(${target} PUBLIC
        $<BUILD_INTERFACE:${source_dir}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${target} PUBLIC m)
    if(PROJECT_IS_TOP_LEVEL)
        install(TARGETS ${target} EXPORT edge_verify)
    endif()
endfunction()

add_edge_verify_library(edge_verify edge_verify STATIC)
if(EDGE_VERIFY_SHARED)
    set_target_properties(edge_verify_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
    add_edge_verify_library(edge_verify_shared shared SHARED)
    # Before 1.0, each minor release may change the binary interface.
    set_target_properties(edge_verify_shared PROPERTIES
        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

if(EDGE_VERIFY_CLAIM)
    add_executable(edge_verify_claim claim.c)
    target_link_libraries(edge_verify_claim edge_verify::edge_verify)
endif()

if(EDGE_VERIFY_IMAGE)
    add_executable(edge_verify_example example.c embed_image.c ${EDGE_VERIFY_BOARD})
    target_link_libraries(edge_verify_example edge_verify::edge_verify)
    set_source_files_properties(embed_image.c PROPERTIES OBJECT_DEPENDS ${EDGE_VERIFY_IMAGE}
        COMPILE_DEFINITIONS EDGE_VERIFY_IMAGE="${EDGE_VERIFY_IMAGE}")
endif()

if(PROJECT_IS_TOP_LEVEL)
    install(FILES ${headers} TYPE INCLUDE)
    install(EXPORT edge_verify NAMESPACE edge_verify:: FILE edge_verifyConfig.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/edge_verify)
    if(EDGE_VERIFY_CLAIM)
        install(TARGETS edge_verify_claim)
    endif()
endif()
