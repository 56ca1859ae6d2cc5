option(RONDO_HIGHWAY "Vector kernels. Without them, float is computed in small, plain C++" ON)

# These settings also hold in the sub-folders. Each file includes itself once per instruction set.
set(CMAKE_UNITY_BUILD OFF)
# Highway and Eigen are used as headers alone, so programs link neither.
if(RONDO_HIGHWAY)
  find_path(RONDO_HIGHWAY_DIR hwy/highway.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  # Searched last, so that a cross compiler's own headers win over the host's beside Highway's.
  add_compile_options(-idirafter${RONDO_HIGHWAY_DIR})
  add_compile_definitions(RONDO_HIGHWAY)
endif()
if(RONDO_SANITIZE)
  add_compile_definitions(RONDO_SANITIZED)
endif()

rondo_library(kernels USES rondo_base MAY_USE rondo_kernels_float64)
# A square root is then one instruction, and no call.
target_compile_options(rondo_kernels PRIVATE -fno-math-errno)
if(RONDO_QUANTIZED)
  add_subdirectory(integer)
  add_subdirectory(narrow)
endif()
if(RONDO_CONVERSION)
  add_subdirectory(float64)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC would put off each division until its result is used, and run out of registers.
  set_source_files_properties(cells.cc PROPERTIES COMPILE_OPTIONS -fno-tree-ter)
  # It would also compute addresses in vectors, only to take them out again.
  set_source_files_properties(matmul.cc mixed.cc PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
endif()
