rondo_library(optim USES rondo_kernels)
