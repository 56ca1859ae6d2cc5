file(GLOB sources CONFIGURE_DEPENDS *.cc training/*.cc)
rondo_library(sdk SOURCES ${sources}
              USES rondo_passes rondo_autograd rondo_optim rondo_loaders_circle)
target_include_directories(rondo_sdk PUBLIC include)
add_library(rondo::rondo ALIAS rondo_sdk)

add_subdirectory(host)
