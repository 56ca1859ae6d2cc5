rondo_library(engine USES rondo_base rondo_kernels)
rondo_switch(RONDO_TRAINING analysis.cc op.cc)
rondo_switch(RONDO_CONVERSION analysis.cc trials.cc)
