# A Cortex-M55 with Helium.

set(core_flags "-mcpu=cortex-m55")
set(board mps3-an547)
include(${CMAKE_CURRENT_LIST_DIR}/cortex-m.cmake)
