if(CMAKE_SYSTEM_NAME STREQUAL Generic)
  add_subdirectory(firmware)
  return()
endif()

include(GoogleTest)

# Test code is not what is measured, and compiles several times faster unoptimised.
add_compile_options(-O0)
# Parsing GoogleTest is most of that time, so each program is one translation unit.
set(CMAKE_UNITY_BUILD ON)
if(CMAKE_CROSSCOMPILING)
  set(RONDO_GOOGLETEST_DIR /usr/src/googletest CACHE PATH "GoogleTest's source")
  add_subdirectory(${RONDO_GOOGLETEST_DIR} googletest EXCLUDE_FROM_ALL)
  foreach(library gtest gtest_main gmock)
    target_compile_options(${library} PRIVATE -w)
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()
set_source_files_properties(
  support/checks.cc PROPERTIES COMPILE_DEFINITIONS RONDO_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
include_directories(${PROJECT_SOURCE_DIR})

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(rondo_test_support STATIC ${support})
target_link_libraries(rondo_test_support PUBLIC GTest::gmock GTest::gtest_main)
get_property(libraries GLOBAL PROPERTY RONDO_LIBRARIES)
target_link_libraries(rondo_test_support PUBLIC ${libraries})

if(CMAKE_CROSSCOMPILING)
  # What differs between instruction sets, in one program that needs no loader or pass.
  file(GLOB sources CONFIGURE_DEPENDS kernels/*.cc)
  file(GLOB others CONFIGURE_DEPENDS optim/*.cc ops/recurrent_test.cc)
  if(NOT RONDO_QUANTIZED)
    list(FILTER sources EXCLUDE REGEX "/(quantized|narrow)_test\\.cc$")
  endif()
  add_executable(numeric_test ${sources} ${others} ${support})
  # File-local names differ only within a folder.
  set_target_properties(numeric_test PROPERTIES UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP kernels)
  target_link_libraries(numeric_test PRIVATE rondo_autograd_check rondo_optim GTest::gmock
                                             GTest::gtest_main)
  add_test(NAME numeric COMMAND numeric_test)
endif()

# Each folder's *_test.cc files make one program, <folder>_test, with its other .cc files as helpers.
foreach(folder base kernels optim engine ops passes autograd circle onnx npy sdk cli)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT RONDO_QUANTIZED)
    list(FILTER sources EXCLUDE REGEX "/(quantized|quantize|narrow)_test\\.cc$")
  endif()
  if(NOT RONDO_QUANTIZED OR NOT RONDO_ONNX)
    list(FILTER sources EXCLUDE REGEX /op_table_test.cc$) # The page describes the whole library.
  endif()
  if(NOT TARGET rondo_loaders_csv)
    list(FILTER sources EXCLUDE REGEX "/[a-z_]*(csv|data_files|convert)_test\\.cc$")
  endif()
  if(sources AND (TARGET rondo OR NOT folder STREQUAL "cli")
     AND (RONDO_ONNX OR NOT folder STREQUAL "onnx"))
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE rondo_test_support)
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endforeach()
# The longest starts first.
if(TEST passes)
  set_tests_properties(passes PROPERTIES COST 100)
endif()
if(TARGET cli_test)
  add_dependencies(cli_test rondo)
  target_compile_definitions(cli_test PRIVATE RONDO_COMMAND="$<TARGET_FILE:rondo>"
                                              RONDO_DOCS="${PROJECT_SOURCE_DIR}/docs")
endif()
# It runs the compiler on what `rondo compile` writes.
if(TARGET rondo_sdk_host_compile AND RONDO_QUANTIZED AND NOT CMAKE_CROSSCOMPILING)
  file(GLOB sources CONFIGURE_DEPENDS compile/*.cc)
  add_executable(compile_test ${sources} sdk/models.cc)
  target_link_libraries(compile_test PRIVATE rondo_test_support ${CMAKE_DL_LIBS})
  set(compiler ${CMAKE_CXX_COMPILER})
  if(RONDO_SANITIZE)
    string(APPEND compiler " -fsanitize=${RONDO_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all")
  endif()
  target_compile_definitions(compile_test PRIVATE RONDO_CXX="${compiler}")
  target_link_options(compile_test PRIVATE LINKER:--wrap=malloc)
  add_test(NAME compile COMMAND compile_test)
endif()
target_link_options(sdk_test PRIVATE LINKER:--wrap=malloc)

# A sanitizer keeps every global alive, so the linker can drop nothing.
if(TARGET rondo AND NOT RONDO_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_executable(inference_only link/inference_only.cc)
  target_link_libraries(inference_only PRIVATE rondo::rondo)
  add_test(NAME link
           COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:inference_only>
                   -DRONDO=$<TARGET_FILE:rondo> -DNM=${CMAKE_NM}
                   -DMODEL=${CMAKE_CURRENT_SOURCE_DIR}/data/gru/k2_classifier_biases/model.tflite
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/link/check_symbols.cmake)
endif()

# A program of its own, without GoogleTest, so that `scripts/test threads` builds little else.
if(RONDO_THREADS AND RONDO_TRAINING AND TARGET rondo::host)
  add_executable(threads_test threads/threads_test.cc)
  target_link_libraries(threads_test PRIVATE rondo::host)
  add_test(NAME threads COMMAND threads_test ${PROJECT_SOURCE_DIR}/bench/workloads/tiny.tflite)
endif()

# The seeds need every reader and every op.
if(RONDO_ONNX AND RONDO_QUANTIZED AND RONDO_TRAINING AND TARGET rondo_loaders_csv)
  add_subdirectory(fuzz)
endif()
