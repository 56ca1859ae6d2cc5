# The settings for the smallest library, as an initial cache: cmake -C cmake/firmware.cmake

set(CMAKE_BUILD_TYPE MinSizeRel CACHE STRING "")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON CACHE BOOL "")
set(CMAKE_EXE_LINKER_FLAGS_MINSIZEREL "-flto-partition=one -fipa-pta" CACHE STRING "")
set(RONDO_CONVERSION OFF CACHE BOOL "")
set(RONDO_HIGHWAY OFF CACHE BOOL "")
set(RONDO_QUANTIZED OFF CACHE BOOL "")
set(RONDO_SMALL_READER ON CACHE BOOL "")
