rondo_library(loaders_npy USES rondo_base)
