# A project that builds Rondo from the git repository URL, at COMMIT.
cmake_minimum_required(VERSION 3.22)
project(fetched LANGUAGES C CXX)

function(describe_settings result)
  get_directory_property(compile_options COMPILE_OPTIONS)
  get_directory_property(link_options LINK_OPTIONS)
  string(CONCAT settings "${compile_options} ${link_options} ${CMAKE_BUILD_TYPE} "
         "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE} ${CMAKE_CXX_STANDARD} "
         "${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_POSITION_INDEPENDENT_CODE}")
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

describe_settings(before)
include(FetchContent)
FetchContent_Declare(rondo GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(rondo)
describe_settings(after)

if(NOT before STREQUAL after)
  message(FATAL_ERROR "Rondo changed its parent's settings from '${before}' to '${after}'")
endif()
if(TARGET rondo_test_support OR TARGET personalise)
  message(FATAL_ERROR "Rondo builds its tests or samples unasked")
endif()

enable_testing()
add_subdirectory(${rondo_SOURCE_DIR}/samples/personalise_c personalise_c)
