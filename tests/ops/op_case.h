// Tests of a single node, written as tables.

#ifndef RONDO_TESTS_OPS_OP_CASE_H_
#define RONDO_TESTS_OPS_OP_CASE_H_

#include <limits>
#include <string>
#include <vector>

#include "tests/support/checks.h"

namespace rondo::testing {

using enum DType;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An input of the node under test. The default is an absent one.
struct Argument {
  enum Role { kAbsent, kInput, kConstant, kParameter };

  Role role = kAbsent;
  Tensor tensor;

  Argument As(Role new_role) const { return {new_role, tensor}; }
  Argument Quantized(Quantization quantization) const;
};

// Model inputs: these values; 0, 1, 2 and so on; seeded random reals.
Argument In(const Shape& shape, const std::vector<double>& values, DType type = DType::kFloat32);
Argument Iota(const Shape& shape, DType type = DType::kFloat32);
Argument Noise(const Shape& shape, float low = -1, float high = 1);
// A constant int64 vector.
Argument Longs(const std::vector<std::int64_t>& values);

struct OpCase {
  OpCode op;
  std::vector<Argument> arguments;
  Attributes attributes;
  int outputs = 1;
  Quantization output_quantization;

  Graph graph() const;
  std::vector<Tensor> inputs() const;
};

struct Expected {
  Shape shape;
  std::vector<double> values;
};

// The node gives these outputs when it runs and when it folds, a batch equals single calls, and the
// axes that the op claims to keep apart stay apart.
void ExpectForward(const OpCase& test, const std::vector<Expected>& outputs);
// The same, and it has sound gradients.
void ExpectOp(const OpCase& test, const std::vector<Expected>& outputs);
// Preparing or running the node fails with a message that holds `text`.
void ExpectRefusal(const OpCase& test, const std::string& text);

// The gradient of the sum of the output's elements, for each real input, as the backward gives it.
// For corners, where finite differences cannot tell.
std::vector<std::vector<double>> GradientsOfSum(const OpCase& test);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_OPS_OP_CASE_H_
