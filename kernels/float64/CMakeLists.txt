find_path(RONDO_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED NO_CMAKE_FIND_ROOT_PATH)

rondo_library(kernels_float64 USES rondo_base)
target_include_directories(rondo_kernels_float64 SYSTEM PRIVATE ${RONDO_EIGEN_DIR})
