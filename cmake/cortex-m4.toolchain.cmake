# A Cortex-M4 with its FPU.

set(core_flags "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16")
set(board mps2-an386)
include(${CMAKE_CURRENT_LIST_DIR}/cortex-m.cmake)
