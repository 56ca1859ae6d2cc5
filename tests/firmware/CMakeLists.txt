# Tests that run on an emulated board, without GoogleTest. A program fails by calling Fail.

include_directories(${PROJECT_SOURCE_DIR})

add_library(firmware_kernel_checks OBJECT kernels.cc)
target_link_libraries(firmware_kernel_checks PRIVATE firmware_board rondo_base)
target_compile_options(firmware_kernel_checks PRIVATE -fno-lto)

# The kernels as the library builds them, and as a compiled model does, which takes other paths.
add_executable(firmware_kernels_Os)
target_link_libraries(firmware_kernels_Os PRIVATE rondo_kernels)
set(sources activation.cc cells.cc cells_backward.cc matmul.cc update.cc)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/)
add_executable(firmware_kernels_O2 ${sources})
target_compile_options(firmware_kernels_O2 PRIVATE -O2 -fno-lto)
set_target_properties(firmware_kernels_O2 PROPERTIES UNITY_BUILD OFF)

foreach(program firmware_kernels_Os firmware_kernels_O2)
  target_link_libraries(${program} PRIVATE firmware_kernel_checks firmware_board rondo_base)
  target_link_options(${program} BEFORE PRIVATE LINKER:--defsym=ram_bytes=256K)
  add_test(NAME ${program} COMMAND ${program})
endforeach()

# The smallest library leaves the integer kernels out, so this program has its own.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/integer/*.cc)
add_executable(firmware_integer integer.cc ${sources})
target_compile_options(firmware_integer PRIVATE -O2 -fno-lto)
set_target_properties(firmware_integer PROPERTIES UNITY_BUILD OFF)
target_link_libraries(firmware_integer PRIVATE firmware_board rondo_base)
add_test(NAME firmware_integer COMMAND firmware_integer)

if(RONDO_HEAP_GUARD AND RONDO_TRAINING)
  add_executable(firmware_full_heap full_heap.cc)
  target_link_libraries(firmware_full_heap PRIVATE firmware_board firmware_assets rondo::rondo)
  # The linker finds the wrappers only after link-time optimisation, which would have dropped them.
  target_compile_options(firmware_full_heap PRIVATE -fno-lto)
  target_link_options(firmware_full_heap BEFORE PRIVATE LINKER:--defsym=ram_bytes=1M
                      LINKER:--wrap=_malloc_r,--wrap=_free_r)
  add_test(NAME firmware_full_heap COMMAND firmware_full_heap)
endif()
