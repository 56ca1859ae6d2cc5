add_executable(online main.cc)
target_link_libraries(online PRIVATE rondo::host)

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME online COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test $<TARGET_FILE:online>)
endif()
