rondo_library(passes_lower USES rondo_passes)
