file(GLOB sources CONFIGURE_DEPENDS *.cc training/*.cc)
rondo_library(sdk SOURCES ${sources}
              USES rondo_passes rondo_autograd rondo_optim rondo_loaders_circle)
target_include_directories(rondo_sdk PUBLIC include)
add_library(rondo::rondo ALIAS rondo_sdk)

rondo_switch(RONDO_CONVERSION model.cc model_load.cc model_save.cc training/checkpoint.cc
             training/checkpoint_migration.cc training/trainable.cc training/trainer.cc)
rondo_switch(RONDO_TRAINING model.cc)

if(RONDO_CONVERSION)
  add_subdirectory(host)
endif()
add_subdirectory(c)
