find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

rondo_library(loaders_onnx HOST USES rondo_ops)
target_include_directories(rondo_loaders_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

# The reader and the writer name their functions after the same ops.
set_target_properties(rondo_loaders_onnx PROPERTIES UNITY_BUILD_MODE GROUP)
file(GLOB sources *.cc)
file(GLOB writer write*.cc)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP reader)
set_source_files_properties(${writer} PROPERTIES UNITY_GROUP writer)
