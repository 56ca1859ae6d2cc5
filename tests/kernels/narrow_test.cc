#include <cmath>
#include <limits>

#include "engine/arena.h"
#include "kernels/narrow/matmul.h"
#include "ops/common/element.h"
#include "tests/kernels/each_target.h"

namespace rondo::testing {
namespace {

using kernels::NarrowMatrix;

enum class Kind { kFloat16, kInt8, kInt8WithOneScale };

struct Weights {
  Weights(Kind kind, int outputs, int inputs, Random& random)
      : matrix{.outputs = outputs, .inputs = inputs, .stride = inputs} {
    scales = RandomFloats(random, kind == Kind::kInt8 ? outputs : 1, 0.001F, 0.01F);
    for (int i = 0; i < outputs * inputs; ++i) {
      if (kind == Kind::kFloat16) {
        halves.push_back(NarrowToHalf(random.Uniform(-1, 1), DType::kFloat16));
        values.push_back(WidenHalf(halves.back(), DType::kFloat16));
      } else {
        codes.push_back(static_cast<std::int8_t>(random.Below(256)));
        values.push_back(scales[i / inputs % scales.size()] * static_cast<double>(codes.back()));
      }
    }
    matrix.data = halves.data();
    if (kind == Kind::kFloat16) return;
    matrix = {codes.data(), outputs, inputs, inputs, scales.data(), kind == Kind::kInt8 ? 1 : 0};
  }

  NarrowMatrix matrix;
  std::vector<std::uint16_t> halves;
  std::vector<std::int8_t> codes;
  std::vector<float> scales;
  std::vector<double> values;
};

// The packed product where the target has one.
void MultiplyFastest(const kernels::Product<float>& product, const NarrowMatrix& w) {
  const std::size_t bytes = kernels::PackedBytes(w);
  if (bytes == 0) return kernels::MultiplyByTransposed(product, w);
  const Result<Arena> packed = Arena::Allocate(bytes);
  kernels::PackNarrow(w, packed->data());
  kernels::MultiplyByPacked(product, w, packed->data());
}

void CheckProducts(Kind kind, int rows, int outputs, int inputs, Random& random) {
  SCOPED_TRACE(::testing::Message() << rows << "x" << inputs << " by " << outputs << ", kind "
                                    << static_cast<int>(kind));
  const Weights w(kind, outputs, inputs, random);
  for (const bool transposed : {true, false}) {
    const int columns = transposed ? outputs : inputs;
    const int depth = transposed ? inputs : outputs;
    const std::vector<float> a = RandomFloats(random, rows * depth);
    const std::vector<float> bias = RandomFloats(random, columns);
    const bool biased = random.Below(3) != 0;
    std::vector<double> expected;
    for (int i = 0; i < rows * columns; ++i) {
      const int j = i % columns;
      double sum = biased ? bias[j] : 0;
      for (int k = 0; k < depth; ++k)
        sum += a[i / columns * depth + k] * w.values[transposed ? j * inputs + k : k * inputs + j];
      expected.push_back(sum);
    }
    const auto check = [&](auto multiply, double error_per_term) {
      std::vector<float> c(expected.size(), std::numeric_limits<float>::quiet_NaN());
      multiply({.rows = rows,
                .columns = columns,
                .depth = depth,
                .a = {a.data(), depth},
                .c = {c.data(), columns},
                .addend = {biased ? bias.data() : nullptr, 0},
                .from_end = random.Below(2) != 0},
               w.matrix);
      for (std::size_t i = 0; i < c.size(); ++i)
        ASSERT_NEAR(c[i], expected[i], error_per_term * std::sqrt(depth)) << "element " << i;
    };
    ForEachTarget([&] {
      check(transposed ? &kernels::MultiplyByTransposed<float> : &kernels::MultiplyBy<float>, 3e-6);
      if (transposed) check(&MultiplyFastest, kind == Kind::kFloat16 ? 3e-6 : 4e-5);
    });
  }
}

TEST(NarrowMatMul, MatchesThePlainProductAtAwkwardSizes) {
  constexpr int kSizes[][3] = {{1, 1, 1},  {1, 7, 3},    {2, 17, 9},  {1, 129, 33}, {3, 64, 16},
                               {4, 31, 1}, {5, 150, 15}, {9, 49, 97}, {5, 9, 513},  {1, 70, 1030}};
  Random random(1);
  for (const auto& [rows, outputs, inputs] : kSizes) {
    for (const Kind kind : {Kind::kFloat16, Kind::kInt8, Kind::kInt8WithOneScale})
      CheckProducts(kind, rows, outputs, inputs, random);
  }
}

TEST(NarrowMatMul, ExtremeCodesDoNotOverflow) {
  constexpr int kOutputs = 40;
  constexpr int kInputs = 1100;
  const float scale = 1;
  for (const int code : {-128, 127}) {
    for (const float value : {-3e20F, 1e-20F}) {
      const std::vector<std::int8_t> codes(std::size_t{kOutputs} * kInputs,
                                           static_cast<std::int8_t>(code));
      const std::vector<float> a(kInputs, value);
      ForEachTarget([&] {
        std::vector<float> c(kOutputs);
        MultiplyFastest({1, kOutputs, kInputs, {a.data(), kInputs}, {}, {c.data(), kOutputs}},
                        {codes.data(), kOutputs, kInputs, kInputs, &scale});
        for (const float sum : c) ASSERT_NEAR(sum / value / kInputs, code, 0.01);
      });
    }
  }
}

TEST(NarrowMatMul, ARowThatIsNotFiniteSpoilsOnlyItsOwnResults) {
  Random random(2);
  const Weights w(Kind::kInt8, 5, 3, random);
  const std::vector<float> a = {1, INFINITY, 1, 0, 0, 0, 1, 1, NAN, 0, 1, 0};
  ForEachTarget([&] {
    std::vector<float> c(20);
    MultiplyFastest({4, 5, 3, {a.data(), 3}, {}, {c.data(), 5}}, w.matrix);
    for (int j = 0; j < 5; ++j) {
      EXPECT_FALSE(std::isfinite(c[j]));
      EXPECT_EQ(c[5 + j], 0);
      EXPECT_TRUE(std::isnan(c[10 + j]));
      EXPECT_NEAR(c[15 + j], w.values[3 * j + 1], 1e-6);
    }
  });
}

TEST(NarrowMatMul, WidensEveryFloat16) {
  for (int i = 0; i < 1 << 16; ++i) {
    const auto bits = static_cast<std::uint16_t>(i);
    const int exponent = (i >> 10) & 31, fraction = i & 1023;
    double expected = std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    if (exponent == 31) expected = fraction == 0 ? INFINITY : NAN;
    if (i >= 1 << 15) expected = -expected;
    const float found = WidenFloat16(bits);
    ASSERT_TRUE(found == expected || (std::isnan(found) && std::isnan(expected))) << i;
  }
}

}  // namespace
}  // namespace rondo::testing
