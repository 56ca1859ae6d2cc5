file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
if(NOT RONDO_QUANTIZED)
  list(FILTER sources EXCLUDE REGEX "/ops/quantized/[a-z_]+\\.cc$")
endif()
rondo_switch(RONDO_QUANTIZED registry.cc)
# These loops are left to the compiler to vectorise, which g++ does not do at -O2.
set_source_files_properties(quantized/codes.cc quantized/fixed_point.cc quantized/product.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
rondo_library(ops SOURCES ${sources} USES rondo_engine rondo_kernels)
