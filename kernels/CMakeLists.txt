option(RONDO_HIGHWAY "Vector kernels. Without them, float is computed in small, plain C++" ON)

rondo_library(kernels USES rondo_base)
if(RONDO_QUANTIZED)
  target_sources(rondo_kernels PRIVATE narrow/in_place.cc narrow/packed.cc)
endif()
# Each file includes itself once per instruction set.
set_target_properties(rondo_kernels PROPERTIES UNITY_BUILD OFF)

# Both dependencies are used as headers alone, so programs link neither.
if(RONDO_CONVERSION)
  find_path(RONDO_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  target_include_directories(rondo_kernels SYSTEM PRIVATE ${RONDO_EIGEN_DIR})
endif()
if(RONDO_HIGHWAY)
  find_path(RONDO_HIGHWAY_DIR hwy/highway.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  # Searched last, so that a cross compiler's own headers win over the host's beside Highway's.
  target_compile_options(rondo_kernels PRIVATE -idirafter${RONDO_HIGHWAY_DIR})
  target_compile_definitions(rondo_kernels PRIVATE RONDO_HIGHWAY)
endif()
if(RONDO_SANITIZE)
  target_compile_definitions(rondo_kernels PRIVATE RONDO_SANITIZED)
endif()
# A square root is then one instruction, and no call.
target_compile_options(rondo_kernels PRIVATE -fno-math-errno)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC would put off each division until its result is used, and run out of registers.
  set_source_files_properties(cells.cc PROPERTIES COMPILE_OPTIONS -fno-tree-ter)
  # It would also compute addresses in vectors, only to take them out again.
  set_source_files_properties(matmul.cc PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
endif()
