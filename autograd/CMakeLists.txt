rondo_library(autograd USES rondo_ops)
if(RONDO_CONVERSION)
  add_subdirectory(check)
endif()
