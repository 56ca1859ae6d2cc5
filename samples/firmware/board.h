// What the two programs need of the machine. board_mps2.cc is for the microcontroller, and
// board_host.cc lets the same programs run on a workstation.

#ifndef RONDO_SAMPLES_FIRMWARE_BOARD_H_
#define RONDO_SAMPLES_FIRMWARE_BOARD_H_

#include "rondo/status.h"

// Each program defines it, and the board calls it once.
rondo::Status Main();

void Print(const char* text);

#endif  // RONDO_SAMPLES_FIRMWARE_BOARD_H_
