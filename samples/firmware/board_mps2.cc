// Arm's MPS2 board with the AN386 image, a Cortex-M4F: start-up, the heap, a console through
// semihosting, and a report of the memory used.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "board.h"
#include "report.h"

using Word = std::uint32_t;

// From mps2_an386.ld.
extern "C" Word code_start[], code_end[], data_image[], data_start[], data_end[], bss_end[],
    heap_end[], stack_limit[], stack_top[];

namespace {

constexpr Word kUnusedStack = 0xDEADC0DE;
char* heap_top = reinterpret_cast<char*>(bss_end);  // newlib-nano's heap never shrinks.

void Semihost(Word operation, std::uintptr_t argument) {
  asm volatile("mov r0, %0; mov r1, %1; bkpt 0xAB" ::"r"(operation), "r"(argument)
               : "r0", "r1", "memory");
}

[[noreturn]] void Stop(bool success) {
  constexpr Word kExit = 0x18, kApplicationExit = 0x20026, kRunTimeError = 0x20023;
  while (true) Semihost(kExit, success ? kApplicationExit : kRunTimeError);
}

[[noreturn]] void Fail(const char* reason) {
  Print(reason);
  Print("\n");
  Stop(false);
}

[[noreturn]] void OnFault() { Fail("processor fault"); }

int BytesBetween(const void* start, const void* end) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(end) -
                          reinterpret_cast<std::uintptr_t>(start));
}

// Not inlined, so that no float register is touched before the FPU is on.
[[noreturn, gnu::noinline]] void RunAndReport() {
  if (const rondo::Status status = Main(); !status.ok()) Fail(status.message());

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
  auto* const coprocessor_access = reinterpret_cast<volatile Word*>(0xE000ED88);
  *coprocessor_access = *coprocessor_access | 0xF << 20;  // Turns the FPU on.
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

// What the C library asks of a board. Its own abort would link signals and files.
extern "C" [[gnu::used]] void abort() { Fail("aborted"); }

extern "C" [[gnu::used]] void* _sbrk(std::ptrdiff_t bytes) {
  if (bytes > BytesBetween(heap_top, heap_end)) Fail("the heap is full");
  return std::exchange(heap_top, heap_top + bytes);
}
