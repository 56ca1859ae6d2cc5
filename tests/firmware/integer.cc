// The integer kernels of this core against plain arithmetic.

#include "samples/firmware/board.h"
#include "tests/kernels/integer_checks.h"

void Main() {
  for (const auto& [name, agrees] : rondo::testing::integer::kChecks) {
    if (!agrees()) Fail(name);
  }
}
