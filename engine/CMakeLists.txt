rondo_library(engine USES rondo_base)
rondo_switch(RONDO_TRAINING op.cc)
rondo_switch(RONDO_CONVERSION trials.cc)
