rondo_library(optim USES rondo_engine rondo_kernels)
