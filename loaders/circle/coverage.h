// How Circle and TFLite files hold each op, for the generated table of ops.

#ifndef RONDO_LOADERS_CIRCLE_COVERAGE_H_
#define RONDO_LOADERS_CIRCLE_COVERAGE_H_

#include "engine/graph.h"

namespace rondo {

struct CircleCoverage {
  bool tflite_builtin = false;  // TFLite has an operator for it, which is read and written.
  bool circle_builtin = false;  // Circle has.
  bool custom = false;          // Some or all of its forms are saved as a CUSTOM operator.
};

CircleCoverage CoverageInCircle(OpCode op);

}  // namespace rondo

#endif  // RONDO_LOADERS_CIRCLE_COVERAGE_H_
