rondo_library(sdk USES rondo_passes rondo_loaders_circle
              MAY_USE rondo_passes_fusion rondo_passes_inference rondo_passes_lower rondo_loaders_circle_write)
target_include_directories(rondo_sdk PUBLIC include)
rondo_switch(RONDO_CONVERSION model.cc model_load.cc model_save.cc runner.cc)
rondo_switch(RONDO_TRAINING model.cc)

add_library(rondo_api INTERFACE)
rondo_link(rondo_api INTERFACE rondo_sdk_training rondo_sdk)
add_library(rondo::rondo ALIAS rondo_api)

if(RONDO_TRAINING)
  add_subdirectory(training)
endif()
if(RONDO_CONVERSION)
  add_subdirectory(host)
endif()
add_subdirectory(c)
