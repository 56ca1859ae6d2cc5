# FlatBuffers' reader and builder are headers and flatc runs on the host, so a cross build takes
# both from the host. The link hides the host's other headers from it.
find_program(RONDO_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
cmake_path(GET RONDO_FLATC PARENT_PATH flatc_folder)
find_path(RONDO_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h
          HINTS ${flatc_folder}/../include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(CREATE_LINK ${RONDO_FLATBUFFERS_INCLUDE}/flatbuffers ${generated}/flatbuffers SYMBOLIC)

add_custom_command(
  OUTPUT ${generated}/circle_generated.h
  COMMAND ${RONDO_FLATC} --cpp -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/circle.fbs
  DEPENDS circle.fbs
  VERBATIM)
add_custom_target(rondo_circle_schema DEPENDS ${generated}/circle_generated.h)

include_directories(SYSTEM ${generated})
rondo_library(loaders_circle USES rondo_ops)
rondo_switch(RONDO_CONVERSION read_recurrent.cc)
option(RONDO_SMALL_READER "Read only fused models without variables, to save flash" OFF)
target_compile_definitions(rondo_loaders_circle
                           PRIVATE RONDO_SMALL_READER=$<BOOL:${RONDO_SMALL_READER}>)
add_dependencies(rondo_loaders_circle rondo_circle_schema)
# Only our tests get these headers, which would hide a parent project's own FlatBuffers.
if(RONDO_BUILD_TESTS)
  target_include_directories(rondo_loaders_circle SYSTEM INTERFACE ${generated})
endif()
if(RONDO_CONVERSION)
  add_subdirectory(write)
endif()
