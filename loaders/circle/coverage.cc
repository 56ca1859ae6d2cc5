#include "loaders/circle/coverage.h"

#include <algorithm>

#include "loaders/circle/options.h"

namespace rondo {

CircleCoverage CoverageInCircle(OpCode op) {
  const circle::Builtin* builtin = circle::FindBuiltin(op);
  return {
      .tflite_builtin = builtin != nullptr && static_cast<int>(builtin->code) >= 0,
      .circle_builtin = builtin != nullptr,
      .custom = std::count(std::begin(circle::kCustomOps), std::end(circle::kCustomOps), op) > 0};
}

}  // namespace rondo
