rondo_library(loaders_wav HOST USES rondo_loaders_npy)
