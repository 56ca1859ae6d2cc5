rondo_library(sdk_host_compile HOST USES rondo_sdk_host rondo_sdk_training)
target_compile_definitions(rondo_sdk_host_compile PRIVATE RONDO_VERSION="${PROJECT_VERSION}")

# The source text that a compiled model may take along. An include of anything else is dropped.
set(patterns engine/runtime/* kernels/* ops/* optim/* sdk/firmware/*)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE runtime RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
list(FILTER runtime INCLUDE REGEX "\\.(h|cc|inc)$")
list(FILTER runtime EXCLUDE REGEX "^(ops/graph|kernels/float64)/")
list(APPEND runtime base/activation.h base/built_ops.h base/checksum.cc base/checksum.h
     base/float16.h base/float_mode.h base/hybrid.h base/include/rondo/dtype.h base/permutation.h
     base/random.h base/shape_math.h)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/runtime_files.inc)
set(embed ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${embedded})
list(TRANSFORM runtime PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE inputs)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${embed} "-DFILES=${runtime}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${inputs} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  COMMENT "Embedding the runtime's source"
  VERBATIM)
target_sources(rondo_sdk_host_compile PRIVATE ${embedded})
target_include_directories(rondo_sdk_host_compile PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# For a tool that only reads the build's commands, such as clang-tidy.
if(NOT EXISTS ${embedded})
  execute_process(COMMAND ${embed} "-DFILES=${runtime}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
endif()
