// Lines of "name value" on the console, without printf and its float formatting.

#ifndef RONDO_SAMPLES_FIRMWARE_REPORT_H_
#define RONDO_SAMPLES_FIRMWARE_REPORT_H_

#include <iterator>

#include "board.h"

// Prints `number` with its last `decimals` digits after a point.
inline void Report(const char* name, int number, int decimals = 0) {
  unsigned value = number < 0 ? 0U - number : number;
  char text[16];
  char* first = std::end(text);
  *--first = '\0';
  *--first = '\n';
  for (int digit = 0; value > 0 || digit <= decimals; ++digit, value /= 10) {
    if (digit > 0 && digit == decimals) *--first = '.';
    *--first = static_cast<char>('0' + value % 10);
  }
  if (number < 0) *--first = '-';
  *--first = ' ';
  Print(name);
  Print(first);
}

// For a value from -2000 to 2000.
inline void Report(const char* name, float value) {
  Report(name, static_cast<int>(value * 1e6F), 6);
}

#endif  // RONDO_SAMPLES_FIRMWARE_REPORT_H_
