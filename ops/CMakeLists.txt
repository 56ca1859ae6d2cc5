# The ops' names and the tools that build graphs are a target of their own, so that loaders need no
# kernels.
file(GLOB graph_tools CONFIGURE_DEPENDS graph/*.cc op_code.cc emitter.cc merged_activation.cc)
rondo_library(op_attributes SOURCES ${graph_tools} USES rondo_engine)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${graph_tools})
if(NOT RONDO_QUANTIZED)
  list(FILTER sources EXCLUDE REGEX "/ops/quantized/[a-z_]+\\.cc$")
endif()
rondo_switch(RONDO_QUANTIZED registry.cc)
# These loops are left to the compiler to vectorise, which g++ does not do at -O2.
set_source_files_properties(quantized/codes.cc quantized/fixed_point.cc quantized/product.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
rondo_library(ops SOURCES ${sources} USES rondo_op_attributes rondo_kernels)
