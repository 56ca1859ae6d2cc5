rondo_library(ops_quantized USES rondo_ops)
# These loops are left to the compiler to vectorise, which g++ does not do at -O2.
set_source_files_properties(codes.cc fixed_point.cc product.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
