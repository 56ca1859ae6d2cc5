#include <cstdio>
#include <cstdlib>

#include "board.h"

void Print(const char* text) { std::fputs(text, stdout); }

void Fail(const char* reason) {
  std::fprintf(stderr, "%s\n", reason);
  std::exit(1);
}

void StartCounting() {}
std::uint32_t InstructionsCounted() { return 0; }

int main() { Main(); }
