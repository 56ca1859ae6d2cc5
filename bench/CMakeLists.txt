# Each engine has compiler flags and headers of its own.
set(CMAKE_UNITY_BUILD OFF)

find_package(benchmark REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(RONDO_DNNL_DIR oneapi/dnnl/dnnl.hpp)
find_library(RONDO_DNNL_LIBRARY dnnl)
include_directories(${PROJECT_SOURCE_DIR})

add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE rondo_autograd rondo_ops rondo_optim benchmark::benchmark_main)

# The peers and the roofline get every instruction of this machine. Rondo is the portable build.
add_library(bench_peers OBJECT eigen_network.cc roofline.cc)
target_compile_options(bench_peers PRIVATE -O3 -march=native $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_definitions(bench_peers PRIVATE NDEBUG)
target_include_directories(bench_peers SYSTEM PRIVATE ${RONDO_EIGEN_DIR})

add_executable(compare compare.cc rondo_engine.cc workload.cc)
target_link_libraries(compare PRIVATE bench_peers rondo::rondo rondo_kernels nlohmann_json::nlohmann_json)
if(RONDO_DNNL_DIR AND RONDO_DNNL_LIBRARY)
  target_sources(compare PRIVATE onednn_gru.cc)
  target_include_directories(compare SYSTEM PRIVATE ${RONDO_DNNL_DIR})
  target_link_libraries(compare PRIVATE ${RONDO_DNNL_LIBRARY})
  target_compile_definitions(compare PRIVATE RONDO_HAVE_ONEDNN)
else()
  message(WARNING "oneDNN was not found, so the comparison will leave it out")
endif()
