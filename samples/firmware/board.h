// What a program needs of the machine. board_mps.cc is for the microcontrollers, and board_host.cc
// lets the same programs run on a workstation. Neither needs Rondo.

#ifndef RONDO_SAMPLES_FIRMWARE_BOARD_H_
#define RONDO_SAMPLES_FIRMWARE_BOARD_H_

#include <cstdint>

// Each program defines it, and the board calls it once.
void Main();

void Print(const char* text);

// Prints the reason, and stops with a failure.
[[noreturn]] void Fail(const char* reason);

// A counter of instructions, for up to 2,000 million. It is right only under QEMU with
// `-icount shift=6`, which makes each take 64 ns. On a workstation it stays at zero.
void StartCounting();
std::uint32_t InstructionsCounted();

#endif  // RONDO_SAMPLES_FIRMWARE_BOARD_H_
