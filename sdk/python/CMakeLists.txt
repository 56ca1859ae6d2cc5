# The Python package, which pip builds through the pyproject.toml at the root. It is a project of its
# own, and a client of the SDK like any other.
cmake_minimum_required(VERSION 3.22)
project(rondo_python LANGUAGES CXX)

set(RONDO_PREFIX "" CACHE PATH "An SDK that was built with RONDO_SHARED and installed. Without one, it is built")
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# As the library is built by itself.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(RONDO_PREFIX)
  find_package(rondo REQUIRED PATHS ${RONDO_PREFIX} NO_DEFAULT_PATH)
  install(PROGRAMS ${RONDO_PREFIX}/bin/rondo DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  set(RONDO_BUILD_CLI ON)
  set(RONDO_SHARED ON)
  add_subdirectory(${root} rondo EXCLUDE_FROM_ALL)
  target_link_options(rondo PRIVATE LINKER:--gc-sections)
  add_custom_target(rondo_command ALL DEPENDS rondo)
  install(TARGETS rondo DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cc)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(_core PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                     $<$<BOOL:${RONDO_WERROR}>:-Werror>)
target_link_libraries(_core PRIVATE rondo::host)
# The module exports its entry point alone, so another copy of Rondo in the process cannot meet it.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
install(TARGETS _core DESTINATION rondo)

include(${root}/cmake/notices.cmake)
rondo_install_notices(${SKBUILD_METADATA_DIR}/licenses)
file(GLOB notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${notice} RENAME nanobind.txt DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
# It is compiled into nanobind, and has its notice at the head of its source.
install(FILES ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
