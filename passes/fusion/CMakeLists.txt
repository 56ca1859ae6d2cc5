rondo_library(passes_fusion USES rondo_passes)
