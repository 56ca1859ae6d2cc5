# The registry lays the integer ops over the real ones, which they call in turn.
rondo_library(ops USES rondo_engine rondo_kernels MAY_USE rondo_kernels_narrow rondo_ops_quantized)
rondo_switch(RONDO_QUANTIZED registry.cc)
if(RONDO_QUANTIZED)
  add_subdirectory(quantized)
endif()
