#include <cstdio>

#include "board.h"

void Print(const char* text) { std::fputs(text, stdout); }

int main() {
  const rondo::Status status = Main();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
