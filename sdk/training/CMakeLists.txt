rondo_library(sdk_training USES rondo_sdk rondo_autograd rondo_optim rondo_passes_training)
rondo_switch(RONDO_CONVERSION checkpoint.cc checkpoint_migration.cc trainable.cc trainer.cc)
