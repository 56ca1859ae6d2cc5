// Two of Arm's prototyping boards: MPS2 with the AN386 image, a Cortex-M4F, and MPS3 with AN547, a
// Cortex-M55. Start-up, the heap, a console through semihosting, and a report of the memory used.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "board.h"
#include "report.h"

using Word = std::uint32_t;

// From mps.ld.
extern "C" Word code_start[], code_end[], data_image[], data_start[], data_end[], bss_end[],
    heap_end[], stack_limit[], stack_top[];

namespace {

// The FPGA's counter, and how many instructions go to 256 of its ticks, at QEMU's 20 or 25 MHz.
#if __ARM_ARCH >= 8
constexpr Word kCounter = 0x59302018, kInstructionsPer256Ticks = 200;
#else
constexpr Word kCounter = 0x40028018, kInstructionsPer256Ticks = 160;
#endif
Word first_tick;

constexpr Word kUnusedStack = 0xDEADC0DE;
char* heap_top = reinterpret_cast<char*>(bss_end);  // newlib-nano's heap never shrinks.

volatile Word& Register(Word address) { return *reinterpret_cast<volatile Word*>(address); }

void Semihost(Word operation, std::uintptr_t argument) {
  asm volatile("mov r0, %0; mov r1, %1; bkpt 0xAB" ::"r"(operation), "r"(argument)
               : "r0", "r1", "memory");
}

[[noreturn]] void Stop(bool success) {
  constexpr Word kExit = 0x18, kApplicationExit = 0x20026, kRunTimeError = 0x20023;
  while (true) Semihost(kExit, success ? kApplicationExit : kRunTimeError);
}

[[noreturn]] void OnFault() { Fail("processor fault"); }

int BytesBetween(const void* start, const void* end) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(end) -
                          reinterpret_cast<std::uintptr_t>(start));
}

// Not inlined, so that no float register is touched before the FPU is on.
[[noreturn, gnu::noinline]] void RunAndReport() {
  Main();

  int unused = 0;
  while (stack_limit[unused] == kUnusedStack) ++unused;
  if (unused == 0) Fail("stack overflow");
  const int stack = BytesBetween(stack_limit + unused, stack_top);
  Report("flash", BytesBetween(code_start, code_end) + BytesBetween(data_start, data_end));
  Report("static", BytesBetween(data_start, bss_end));
  Report("heap", BytesBetween(bss_end, heap_top));
  Report("stack", stack);
  Report("ram", BytesBetween(data_start, heap_top) + stack);
  Stop(true);
}

}  // namespace

// There are no static constructors to run: the linker script checks that.
extern "C" [[noreturn]] void OnReset() {
  constexpr Word kCoprocessorAccess = 0xE000ED88, kControl = 0xE000ED14;
  Register(kCoprocessorAccess) = Register(kCoprocessorAccess) | 0xF << 20;  // The FPU, and Helium.
  if (__ARM_ARCH >= 8)
    Register(kControl) = Register(kControl) | 1 << 19;  // Loops without overhead.
  asm volatile("dsb; isb" ::: "memory");

  std::copy_n(data_image, BytesBetween(data_start, data_end) / sizeof(Word), data_start);
  std::fill_n(data_end, BytesBetween(data_end, bss_end) / sizeof(Word), 0);
  Word* stack_pointer = nullptr;
  asm volatile("mov %0, sp" : "=r"(stack_pointer));
  for (volatile Word* word = stack_limit; word != stack_pointer; ++word) *word = kUnusedStack;
  RunAndReport();
}

// After the initial stack pointer: reset, NMI and the hard fault, to which all others escalate.
[[gnu::used, gnu::section(".vectors")]] constexpr void (*kVectors[])() = {OnReset, OnFault,
                                                                          OnFault};

void Print(const char* text) {
  constexpr Word kWriteString = 0x04;
  Semihost(kWriteString, reinterpret_cast<std::uintptr_t>(text));
}

void Fail(const char* reason) {
  Print(reason);
  Print("\n");
  Stop(false);
}

void StartCounting() { first_tick = Register(kCounter); }

Word InstructionsCounted() {
  return std::uint64_t{Register(kCounter) - first_tick} * kInstructionsPer256Ticks / 256;
}

// What the C library asks of a board. Its own abort would link signals and files.
extern "C" [[gnu::used]] void abort() { Fail("aborted"); }

extern "C" [[gnu::used]] void* _sbrk(std::ptrdiff_t bytes) {
  if (bytes > BytesBetween(heap_top, heap_end)) return reinterpret_cast<void*>(-1);
  return std::exchange(heap_top, heap_top + bytes);
}
