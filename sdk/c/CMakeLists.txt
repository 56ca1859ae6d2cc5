# The C API is part of the same two libraries as the C++ one, which it only calls.
set(device boundary.cc model.cc runner.cc)
set(host host.cc)
if(RONDO_TRAINING)
  list(APPEND device trainer.cc trainer_steps.cc)
  list(APPEND host host_training.cc)
endif()
if(TARGET rondo_loaders_csv)
  list(APPEND host host_convert.cc)
endif()

target_sources(rondo_sdk PRIVATE ${device})
set_source_files_properties(boundary.cc TARGET_DIRECTORY rondo_sdk
                            PROPERTIES COMPILE_DEFINITIONS RONDO_VERSION="${PROJECT_VERSION}")
if(TARGET rondo_sdk_host)
  target_sources(rondo_sdk_host PRIVATE ${host})
endif()
