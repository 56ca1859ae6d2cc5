# A project without a C++ compiler, which uses an installed Rondo.
cmake_minimum_required(VERSION 3.22)
project(installed LANGUAGES C)

find_package(rondo 0.1 REQUIRED)
enable_testing()
add_subdirectory(../../../samples/personalise_c personalise_c)

if(TARGET rondo::shared)
  add_executable(shared ../../../samples/personalise_c/main.c)
  target_link_libraries(shared PRIVATE rondo::shared)
  add_test(NAME shared
           COMMAND shared ${PROJECT_SOURCE_DIR}/../../../samples/personalise/data shared.circle)
endif()
