find_package(ZLIB REQUIRED)
set(RONDO_ZLIB ${ZLIB_LIBRARIES} CACHE INTERNAL "For cmake/libraries.cmake")

rondo_library(loaders_gzip HOST USES rondo_loaders_npy)
target_link_libraries(rondo_loaders_gzip PRIVATE ZLIB::ZLIB)
