rondo_library(autograd USES rondo_ops)
