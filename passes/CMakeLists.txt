# Each pass is an object of its own, so a program links only those that it calls.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
rondo_library(passes SOURCES ${sources} USES rondo_ops)
rondo_switch(RONDO_SMALL_READER signature/declarations.cc)
rondo_switch(RONDO_QUANTIZED canonical/master_weights.cc)
