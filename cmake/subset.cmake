# Builds of a part of Rondo. The linker drops what a program never calls; these options also spare
# compiling it, and cut the references by which a table would keep it. Each leaves out whole
# folders, which are libraries of their own.

set(RONDO_OPS "" CACHE STRING "The ops to build, as `rondo inspect` names them. Empty for all")
option(RONDO_TRAINING "Build the trainer. Without it, the library only runs models" ON)
option(RONDO_CONVERSION "Fuse and save models. Without it, only fused files load, from memory" ON)

if(NOT RONDO_CONVERSION)
  set(RONDO_ONNX OFF)
endif()
if(NOT RONDO_TRAINING OR NOT RONDO_CONVERSION)
  # These need the whole library.
  set(RONDO_BUILD_CLI OFF)
  set(RONDO_BUILD_BENCH OFF)
endif()

# Leaves out each file of ops/ that defines none of RONDO_OPS and has no header for others to use.
function(rondo_leave_out_ops)
  file(READ ${PROJECT_SOURCE_DIR}/ops/op_list.inc registry)
  set(wanted)
  foreach(name ${RONDO_OPS})
    if(NOT registry MATCHES "_OP\\(([A-Za-z0-9]+), \"${name}\"")
      message(FATAL_ERROR "RONDO_OPS names ${name}, which is not an op of ops/op_list.inc")
    endif()
    list(APPEND wanted ${CMAKE_MATCH_1})
  endforeach()
  list(JOIN wanted "|" wanted)
  file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR}/ops ${PROJECT_SOURCE_DIR}/ops/*.cc)
  foreach(source ${sources})
    cmake_path(REMOVE_EXTENSION source OUTPUT_VARIABLE stem)
    file(STRINGS ${PROJECT_SOURCE_DIR}/ops/${source} ops REGEX "^RONDO_DEFINE_OP")
    if(ops AND NOT ops MATCHES "\\((${wanted})," AND NOT EXISTS ${PROJECT_SOURCE_DIR}/ops/${stem}.h)
      list(APPEND unwanted ${PROJECT_SOURCE_DIR}/ops/${source})
    endif()
  endforeach()
  set(RONDO_UNWANTED_OPS ${unwanted} PARENT_SCOPE)
endfunction()

if(RONDO_OPS)
  if(RONDO_TRAINING)
    list(APPEND RONDO_OPS LOSS) # No model lists it, and every trainer has it.
  endif()
  if(RONDO_QUANTIZED)
    list(APPEND RONDO_OPS QUANTIZE DEQUANTIZE) # They surround an op that has no integer kernel.
  endif()
  rondo_leave_out_ops()
  list(JOIN RONDO_OPS "," names)
  add_compile_definitions(RONDO_OPS=",${names},") # For base/built_ops.h.
endif()
