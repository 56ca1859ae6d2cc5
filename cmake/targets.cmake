# The compiler settings that all of Rondo's targets share, and the helper that declares a library.

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# A section per function and object lets the linker drop whatever a program does not call.
add_compile_options(-ffunction-sections -fdata-sections)
if(RONDO_WERROR)
  add_compile_options(-Werror)
endif()
if(NOT RONDO_QUANTIZED)
  add_compile_definitions(RONDO_QUANTIZED=0)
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

# rondo_library(<name> [HOST] [SOURCES <file>...] [USES <target>...])
#
# Declares the static library rondo_<name> from SOURCES, or else from the folder's .cc files.
# Unless it is HOST code, it is compiled without exceptions and RTTI.
function(rondo_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOST" "" "SOURCES;USES")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cc)
  endif()
  rondo_filter_sources(arg_SOURCES)
  if(NOT arg_SOURCES)
    add_library(rondo_${name} INTERFACE)
    return()
  endif()
  add_library(rondo_${name} STATIC ${arg_SOURCES})
  target_include_directories(rondo_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(rondo_${name} PUBLIC ${arg_USES})
  if(RONDO_INSTALL OR RONDO_SHARED)
    # What the public headers declare, between their visibility pragmas, is all that is exported.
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
  if(RONDO_FUZZ AND NOT name STREQUAL kernels)
    target_compile_options(rondo_${name} PRIVATE -fsanitize=fuzzer-no-link)
    if(NOT name MATCHES "^(loaders_.*|sdk)$")
      target_compile_options(rondo_${name} PRIVATE -fno-sanitize-coverage=trace-cmp,stack-depth)
    endif()
  endif()
  if(NOT arg_HOST)
    target_compile_options(rondo_${name} PRIVATE -fno-exceptions -fno-rtti)
  endif()
endfunction()
