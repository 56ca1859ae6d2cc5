# Each engine has compiler flags and headers of its own.
set(CMAKE_UNITY_BUILD OFF)

find_package(benchmark REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(dnnl 3 CONFIG QUIET)
include_directories(${PROJECT_SOURCE_DIR})

add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE rondo_autograd rondo_ops rondo_optim benchmark::benchmark_main)

add_executable(print_weights cortex_m/print_weights.cc)
target_link_libraries(print_weights PRIVATE rondo::host)

add_library(bench_comparison OBJECT compare.cc rondo_engine.cc workload.cc)
target_link_libraries(bench_comparison PUBLIC rondo::rondo rondo_kernels nlohmann_json::nlohmann_json)
if(dnnl_FOUND)
  target_sources(bench_comparison PRIVATE onednn_gru.cc)
  target_link_libraries(bench_comparison PUBLIC DNNL::dnnl)
  # It may need a newer C++ library than the compiler's, which it then has beside it.
  target_link_options(bench_comparison INTERFACE LINKER:--allow-shlib-undefined)
  target_compile_definitions(bench_comparison PRIVATE RONDO_HAVE_ONEDNN)
else()
  message(STATUS "oneDNN 3 was not found, so the comparison will leave it out")
endif()

# Eigen and the roofline get the instructions that the flags name. Rondo is the portable build.
function(rondo_comparison name)
  add_executable(${name} eigen_network.cc roofline.cc)
  target_compile_options(${name} PRIVATE -O3 ${ARGN} $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_compile_definitions(${name} PRIVATE NDEBUG)
  target_include_directories(${name} SYSTEM PRIVATE ${RONDO_EIGEN_DIR})
  target_link_libraries(${name} PRIVATE bench_comparison)
endfunction()
rondo_comparison(compare -march=native)
# Only scripts/bench, which has oneDNN, needs this one.
if(dnnl_FOUND AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  rondo_comparison(compare_avx2 -march=x86-64-v3 -mtune=native)
  add_dependencies(compare compare_avx2)
endif()
