rondo_library(kernels_integer USES rondo_kernels)
# Its plain loops are left to the compiler to vectorise, which g++ does not do at -O2.
set_source_files_properties(product.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC would put off each stage until its result is used, and so undo their interleaving.
  set_source_files_properties(gru.cc lstm.cc PROPERTIES COMPILE_OPTIONS -fno-tree-ter)
endif()
