# What the Cortex-M toolchain files share: no operating system, the GNU Arm toolchain and newlib-nano.
# They set `core_flags`, and QEMU's `board`.

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
# A program cannot be linked without a board's memory map.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(CMAKE_C_FLAGS_INIT "${core_flags} -mthumb -mfloat-abi=hard --specs=nano.specs")
# -Wpsabi only notes changes since GCC 7.
set(CMAKE_CXX_FLAGS_INIT
    "${CMAKE_C_FLAGS_INIT} -fno-exceptions -fno-rtti -fno-threadsafe-statics -Wno-psabi")

set(CMAKE_CROSSCOMPILING_EMULATOR
    qemu-system-arm -M ${board} -icount shift=6 -display none -monitor none -serial none -nic none
    -chardev stdio,id=console -semihosting-config enable=on,chardev=console -kernel)
