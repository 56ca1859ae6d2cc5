# The compiler settings that all of Rondo's targets share, and the helper that declares a library.

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# A section per function and object lets the linker drop whatever a program does not call.
add_compile_options(-ffunction-sections -fdata-sections)
# Rondo itself has both halves of each op. `rondo compile` writes out the text without this one.
add_compile_definitions(RONDO_COMPILER=1)
if(NOT RONDO_CONVERSION)
  add_compile_definitions(RONDO_EMITS=0)
endif()
if(RONDO_WERROR)
  add_compile_options(-Werror)
endif()
if(NOT RONDO_QUANTIZED)
  add_compile_definitions(RONDO_QUANTIZED=0)
endif()
# With exceptions, operator new has to throw, and an operating system seldom lets malloc fail.
include(CMakeDependentOption)
cmake_dependent_option(RONDO_HEAP_GUARD "Report a full heap as an error. Needs newlib" ON
  "CMAKE_SYSTEM_NAME STREQUAL Generic;CMAKE_CXX_FLAGS MATCHES -fno-exceptions" OFF)
if(RONDO_HEAP_GUARD)
  add_compile_definitions(RONDO_HEAP_GUARD=1)
endif()
if(RONDO_SANITIZE)
  add_compile_options(-fsanitize=${RONDO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # That check needs RTTI, which the device library does without.
  add_compile_options(-fno-sanitize=vptr)
  add_link_options(-fsanitize=${RONDO_SANITIZE})
endif()

# Parsing the standard headers is most of a file's build time, so the sanitizers and clang-tidy
# take each target as one translation unit (CMAKE_UNITY_BUILD). File-local names must therefore
# differ within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

# rondo_switch(<option> <file>...)
#
# Defines the option as 0 or 1 in these files of the current folder alone.
function(rondo_switch option)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_DEFINITIONS "${option}=$<BOOL:${${option}}>")
endfunction()

# rondo_link(<target> <PUBLIC or INTERFACE> <target>...): links those that this build has.
function(rondo_link target scope)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_NAME_IF_EXISTS:\\0>" OUTPUT_VARIABLE built)
  target_link_libraries(${target} ${scope} ${built})
endfunction()

# rondo_library(<name> [HOST] [USES <target>...] [MAY_USE <target>...])
#
# Declares the static library rondo_<name> from the .cc files in and below the current folder, except
# in sub-folders that have a CMakeLists.txt: those are libraries that a build may leave out.
# Unless it is HOST code, it is compiled without exceptions and RTTI.
function(rondo_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOST" "" "USES;MAY_USE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  file(GLOB lists */CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    file(GLOB_RECURSE others ${folder}/*.cc)
    list(REMOVE_ITEM sources ${others})
  endforeach()
  list(REMOVE_ITEM sources ${RONDO_UNWANTED_OPS})
  add_library(rondo_${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY RONDO_LIBRARIES rondo_${name})
  rondo_link(rondo_${name} PUBLIC ${arg_MAY_USE})
  target_include_directories(rondo_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(rondo_${name} PUBLIC ${arg_USES})
  if(RONDO_INSTALL OR RONDO_SHARED)
    # What the public headers declare, between their visibility pragmas, is all that is exported.
    # sdk/c repeats them: GCC takes a C function in a namespace for another than the header's.
    # GCC's "unique" symbols could not be made local.
    set_target_properties(
      rondo_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_compile_options(rondo_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  endif()
  if(RONDO_SHARED)
    # One set of objects serves both libraries, and its functions still inline into each other.
    set_target_properties(rondo_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(rondo_${name} PRIVATE -fno-semantic-interposition)
  endif()
  # Guidance slows the code that gives it. The kernels' branches say little about a file, and only
  # the readers compare with its bytes.
  if(RONDO_FUZZ AND NOT name MATCHES "^kernels")
    target_compile_options(rondo_${name} PRIVATE -fsanitize=fuzzer-no-link)
    if(NOT name MATCHES "^(loaders_.*|sdk)$")
      target_compile_options(rondo_${name} PRIVATE -fno-sanitize-coverage=trace-cmp,stack-depth)
    endif()
  endif()
  # Even at -Os, these passes of GCC trade size for a speed that only the arithmetic needs.
  if(NOT name MATCHES "^(kernels|ops|optim)")
    set(smaller -fno-tree-loop-im -fno-move-loop-invariants -fno-thread-jumps -fno-schedule-insns2)
    target_compile_options(
      rondo_${name} PRIVATE "$<$<AND:$<CONFIG:MinSizeRel>,$<CXX_COMPILER_ID:GNU>>:${smaller}>")
  endif()
  if(NOT arg_HOST)
    target_compile_options(rondo_${name} PRIVATE -fno-exceptions -fno-rtti)
  endif()
endfunction()
