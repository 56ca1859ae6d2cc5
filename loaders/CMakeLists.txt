# A folder, and a library, per file format.
add_subdirectory(circle)
if(RONDO_ONNX)
  add_subdirectory(onnx)
endif()
if(RONDO_CONVERSION)
  add_subdirectory(npy)
endif()
# A cross-compiled SDK goes without data files, to need no library of the target.
if(RONDO_CONVERSION AND RONDO_TRAINING AND (RONDO_BUILD_CLI OR NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(csv)
  add_subdirectory(gzip)
  add_subdirectory(wav)
endif()
