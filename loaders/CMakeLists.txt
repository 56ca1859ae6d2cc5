# A folder, and a library, per file format.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  if(RONDO_ONNX OR NOT folder MATCHES "/onnx$")
    add_subdirectory(${folder})
  endif()
endforeach()
