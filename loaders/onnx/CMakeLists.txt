find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

rondo_library(loaders_onnx HOST USES rondo_op_attributes)
target_include_directories(rondo_loaders_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
