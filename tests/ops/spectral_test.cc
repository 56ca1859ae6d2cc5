#include <cmath>
#include <complex>
#include <numbers>

#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

// By the definition, for signals that start `step` positions apart in x [positions,parts].
std::vector<double> SummedTransform(const Tensor& x, int signals, int step, int taken, int length,
                                    DftAttributes form, const std::vector<double>& window = {}) {
  const std::vector<double> values = ValuesOf(x);
  const int parts = x.shape.back();
  const bool to_real = form.onesided && form.inverse;
  std::vector<double> y;
  for (int signal = 0; signal < signals; ++signal) {
    for (int k = 0; k < (form.onesided && !to_real ? length / 2 + 1 : length); ++k) {
      std::complex<double> sum;
      for (int n = 0; n < std::min(taken, to_real ? length / 2 + 1 : length); ++n) {
        const int at = (signal * step + n) * parts;
        const double weight = !window.empty()                      ? window[n]
                              : to_real && n > 0 && 2 * n < length ? 2
                                                                   : 1;
        sum += std::complex(values[at], parts == 2 ? values[at + 1] : 0) *
               std::polar(weight, (form.inverse ? 2 : -2) * std::numbers::pi * k * n / length);
      }
      if (form.inverse) sum /= length;
      y.push_back(sum.real());
      if (!to_real) y.push_back(sum.imag());
    }
  }
  return y;
}

// The lengths take each radix, both ways to treat reals, and the convolution for large primes.
TEST(Dft, IsTheSumOfItsDefinitionAtAnyLength) {
  const std::pair<int, DftAttributes> forms[] = {{1, {false, true}},
                                                 {2, {true, true}},
                                                 {1, {false, false}},
                                                 {2, {false, false}},
                                                 {2, {true, false}}};
  for (const auto& [parts, form] : forms) {
    for (const int length : {1, 2, 3, 8, 15, 20, 49, 67, 134, 256}) {
      for (const int positions : {length + 1, length / 3 + 1}) {
        SCOPED_TRACE(Format("%d of %d, %d parts, inverse %d, onesided %d", positions, length, parts,
                            form.inverse, form.onesided));
        const OpCase test = {OpCode::kDft, {Noise({2, positions, parts}), Longs({length})}, form};
        const std::vector<double> y =
            SummedTransform(test.inputs()[0], 2, positions, positions, length, form);
        const int y_parts = form.onesided && form.inverse ? 1 : 2;
        const Result<std::vector<Tensor>> outputs = RunGraph(test.graph(), test.inputs());
        ASSERT_OK(outputs);
        ExpectValues((*outputs)[0], {2, static_cast<int>(y.size()) / 2 / y_parts, y_parts}, y,
                     2e-5);
        if (length <= 8 || (length == 67 && positions < length))
          ExpectSoundGradients(test.graph(), test.inputs());
      }
    }
  }
}

TEST(Dft, TheMiddleBinOfARealSignalIsReal) {
  const OpCase test = {OpCode::kDft, {Noise({10, 1}, 0, 100)}};
  EXPECT_NEAR(ValuesOf((*RunGraph(test.graph(), test.inputs()))[0])[11], 0, 1e-12);
}

TEST(Dft, TakesItsLengthFromItsInput) {
  ExpectOp({OpCode::kDft, {In({1, 4, 1}, {1, 2, 3, 4})}, DftAttributes{.onesided = true}},
           {{{1, 3, 2}, {10, 0, -2, 2, -2, 0}}});
  ExpectOp({OpCode::kDft, {In({1, 3, 2}, {10, 5, -2, 2, -2, 5})}, DftAttributes{true, true}},
           {{{1, 4, 1}, {1, 2, 3, 4}}});
  ExpectRefusal({OpCode::kDft, {Iota({4, 3})}}, "a last axis of 1 or 2");
  ExpectRefusal({OpCode::kDft, {Iota({4, 2})}, DftAttributes{.onesided = true}},
                "a last axis of 1");
  ExpectRefusal({OpCode::kDft, {Iota({4, 1}), Longs({0})}}, "its length is 0");
}

TEST(Stft, TransformsOverlappingFramesAndTrainsItsWindow) {
  const std::vector<double> window = {0.1, 0.5, 1, 0.7, 0.4, 0.2};
  for (const int parts : {1, 2}) {
    const DftAttributes form = {.onesided = parts == 1};
    const OpCase test = {
        OpCode::kStft,
        {Noise({1, 15, parts}), Longs({4}), In({6}, window).As(Argument::kParameter)},
        form};
    ExpectOp(test, {{{1, 3, form.onesided ? 4 : 6, 2},
                     SummedTransform(test.inputs()[0], 3, 4, 6, 6, form, window)}});
  }
  ExpectOp({OpCode::kStft,
            {Iota({2, 3, 1}), Longs({1}), {}, Longs({2})},
            DftAttributes{.onesided = true}},
           {{{2, 2, 2, 2}, {1, 0, -1, 0, 3, 0, -1, 0, 7, 0, -1, 0, 9, 0, -1, 0}}});
  ExpectRefusal({OpCode::kStft, {Iota({1, 3, 1}), Longs({1}), Iota({4})}},
                "has 3 samples, and a frame 4");
  ExpectRefusal({OpCode::kStft, {Iota({1, 8, 1}), Longs({1}), Iota({4}), Longs({5})}},
                "expected [5]");
  ExpectRefusal({OpCode::kStft, {Iota({1, 8, 1}), Longs({0})}}, "its step is 0");
}

TEST(ComplexAbs, HasAFiniteGradientInSilenceAndNeverOverflows) {
  ExpectOp({OpCode::kComplexAbs, {In({2, 1, 2}, {3, -4, 0, 2})}}, {{{2, 1}, {5, 2}}});
  ExpectForward({OpCode::kComplexAbs, {In({2}, {3e30, 4e30})}}, {{{}, {5e30}}});
  EXPECT_EQ(GradientsOfSum({OpCode::kComplexAbs, {In({2, 2}, {0, 0, 0, -2})}})[0],
            (std::vector<double>{0, 0, 0, -1}));
  ExpectRefusal({OpCode::kComplexAbs, {Iota({2, 3})}}, "a last axis of 2");
}

}  // namespace
}  // namespace rondo::testing
