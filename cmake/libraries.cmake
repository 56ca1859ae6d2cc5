# librondo.a and librondo.so, which gather the folders' libraries for use outside this tree.

if(NOT RONDO_INSTALL AND NOT RONDO_SHARED)
  return()
endif()
include(GNUInstallDirs)

get_property(parts GLOBAL PROPERTY RONDO_LIBRARIES)

# What tables need. A static utf8proc is sealed in with the rest.
set(RONDO_TABLE_LIBRARIES)
if(TARGET rondo_loaders_csv)
  set(RONDO_TABLE_LIBRARIES ${UTF8PROC_LIBRARY} ${Iconv_LIBRARY} ${RONDO_ZLIB})
  list(FILTER RONDO_TABLE_LIBRARIES EXCLUDE REGEX "/libc\\.[a-z]+$")
endif()

# Sealing joins the objects into one whose only global symbols are the public API's, so that Rondo's
# copies of Eigen, FlatBuffers and Highway cannot meet a program's own, in a static library either.
# It takes machine code, which link-time optimisation puts off.
if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android|BSD" AND NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION
   AND NOT CMAKE_CXX_FLAGS MATCHES "-flto")
  set(objects ${PROJECT_BINARY_DIR}/rondo.o)
  list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  if(TARGET rondo_loaders_csv AND UTF8PROC_LIBRARY MATCHES "\\.a$")
    list(POP_FRONT RONDO_TABLE_LIBRARIES)
    list(APPEND archives ${UTF8PROC_LIBRARY})
  endif()
  add_custom_command(
    OUTPUT ${objects}
    COMMAND ${CMAKE_LINKER} -r --unique --unique=.rodata -o ${objects} --whole-archive ${archives}
    # Templates of the standard library are never hidden, so only our namespace is kept. A local
    # symbol must leave its group, which the linker would drop for the program's own.
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --remove-section=.group --wildcard
            --keep-global-symbol=rondo_* --keep-global-symbol=_ZN5rondo*
            --keep-global-symbol=_ZNK5rondo* ${objects}
    DEPENDS ${parts}
    COMMENT "Hiding all but Rondo's public symbols"
    VERBATIM)
  add_custom_target(rondo_sealed DEPENDS ${objects})
  set(parts rondo_sealed)
else()
  list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
endif()

# rondo_whole_library(<STATIC or SHARED> <target> <name after rondo::>)
function(rondo_whole_library type target export_name)
  add_library(${target} ${type} ${objects})
  add_dependencies(${target} ${parts})
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME rondo EXPORT_NAME ${export_name} LINKER_LANGUAGE CXX)
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(
    ${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/base/include>
                        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sdk/include>
                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()

# What the C++ compiler links by itself, and a C compiler has to be told.
set(RONDO_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER RONDO_RUNTIME INCLUDE REGEX "c\\+\\+|^m$")
list(REMOVE_DUPLICATES RONDO_RUNTIME)
set(RONDO_THREAD_LIBRARY)
if(TARGET rondo_sdk_host AND RONDO_THREADS)
  find_package(Threads REQUIRED)
  set(RONDO_THREAD_LIBRARY Threads::Threads)
endif()

rondo_whole_library(STATIC rondo_static rondo)
list(TRANSFORM RONDO_RUNTIME REPLACE ".+" "$<$<LINK_LANGUAGE:C>:\\0>" OUTPUT_VARIABLE runtime_for_c)
target_link_libraries(rondo_static INTERFACE ${runtime_for_c} ${RONDO_THREAD_LIBRARY}
                                             ${RONDO_TABLE_LIBRARIES})
target_link_options(rondo_static INTERFACE LINKER:--gc-sections)

if(RONDO_SHARED)
  rondo_whole_library(SHARED rondo_shared shared)
  add_library(rondo::shared ALIAS rondo_shared)
  set_target_properties(
    rondo_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_link_libraries(rondo_shared PRIVATE ${RONDO_THREAD_LIBRARY} ${RONDO_TABLE_LIBRARIES})
  target_link_options(rondo_shared PRIVATE LINKER:--gc-sections)
endif()
