# The ops' names and attributes are a target of their own, so that loaders need no kernels.
rondo_library(op_attributes SOURCES op_code.cc emitter.cc USES rondo_engine)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(op_code|emitter)\\.cc$")
rondo_library(ops SOURCES ${sources} USES rondo_op_attributes $<TARGET_NAME_IF_EXISTS:rondo_kernels>)
