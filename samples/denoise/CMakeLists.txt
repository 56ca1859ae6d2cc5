find_path(DENOISE_EIGEN_DIR unsupported/Eigen/FFT PATH_SUFFIXES eigen3)
find_library(DENOISE_SNDFILE sndfile)
if(CMAKE_CROSSCOMPILING OR NOT DENOISE_EIGEN_DIR OR NOT DENOISE_SNDFILE)
  message(STATUS "Leaving out samples/denoise, which needs Eigen and libsndfile")
  return()
endif()

add_executable(denoise main.cc sound.cc)
target_link_libraries(denoise PRIVATE rondo::host ${DENOISE_SNDFILE})
target_include_directories(denoise SYSTEM PRIVATE ${DENOISE_EIGEN_DIR})
add_executable(make_sound make_sound.cc)
target_link_libraries(make_sound PRIVATE ${DENOISE_SNDFILE})

add_test(NAME denoise COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test $<TARGET_FILE_DIR:denoise>)
