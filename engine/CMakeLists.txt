rondo_library(engine USES rondo_base)
