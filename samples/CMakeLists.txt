# Builds with Rondo, or alone against an installed one:
#   cmake -S samples -B build-samples -DCMAKE_PREFIX_PATH=<prefix>
cmake_minimum_required(VERSION 3.22)
project(rondo_samples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(rondo REQUIRED)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  enable_testing()
endif()

add_subdirectory(firmware)
if(NOT TARGET rondo::host OR (DEFINED RONDO_TRAINING AND NOT RONDO_TRAINING))
  return()
endif()
add_subdirectory(personalise)
add_subdirectory(online)
add_subdirectory(denoise)
enable_language(C)
add_subdirectory(personalise_c)
add_subdirectory(fleet)
