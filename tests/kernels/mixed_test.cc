#include "kernels/mixed.h"

#include <bit>
#include <cmath>
#include <limits>

#include "kernels/matmul.h"
#include "tests/kernels/each_target.h"

namespace rondo::kernels {
namespace {

// Calls body(core) for each kind of narrow operands on each instruction set.
template <class Body>
void ForEachMixedCore(const Body& body) {
  testing::ForEachTarget([&] {
    for (const Operands operands : {Operands::kBfloat16, Operands::kInt16}) {
      if (!IsSupported(operands)) continue;
      SCOPED_TRACE(operands == Operands::kInt16 ? "int16" : "bfloat16");
      Core core = HostCore();
      core.operands = operands;
      body(core);
    }
  });
}

// To the nearest, and a tie to the even one.
double AsBfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return std::bit_cast<float>((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000);
}

// Runs a product whose b is not packed yet.
void MultiplyMixed(const Core& core, int planned_rows, Product<float> p) {
  p.packing = ChoosePacking<float>(planned_rows, p.columns, p.depth, core);
  ASSERT_EQ(p.packing.operands, core.operands);
  std::vector<float> packed(p.packing.size, std::numeric_limits<float>::quiet_NaN());
  Pack(p.packing, p.columns, p.depth, p.b, packed.data());
  p.b = {packed.data()};
  MatMul(p);
}

// With bfloat16 an element is the sum over the rounded factors. With int16 each factor is off by
// half a step at most, and a step is 1/32767 of the length of its row or column.
void ExpectMixedElement(Operands operands, const Product<float>& p, int i, int j, double addend) {
  double exact = addend, rounded = addend, a_squares = 0, b_squares = 0, a_sum = 0, b_sum = 0;
  for (int k = 0; k < p.depth; ++k) {
    const double a = *p.a.At(i, k), b = *p.b.At(k, j);
    exact += a * b;
    rounded += AsBfloat16(*p.a.At(i, k)) * AsBfloat16(*p.b.At(k, j));
    a_squares += a * a, b_squares += b * b, a_sum += std::abs(a), b_sum += std::abs(b);
  }
  const double slack = 1e-6 * (std::sqrt(a_squares * b_squares) + std::abs(addend));
  const double steps = (std::sqrt(a_squares) * b_sum + std::sqrt(b_squares) * a_sum) / 65534;
  const bool scaled = operands == Operands::kInt16;
  ASSERT_NEAR(p.c[i][j], scaled ? exact : rounded, scaled ? steps + slack : slack)
      << i << ", " << j << " of " << p.rows << " x " << p.columns << " x " << p.depth;
}

// A layout is 0 for row-major, 1 for transposed, and 2 for no adjacent elements at all.
void CheckMixedProduct(int rows, int columns, int depth, int a_layout, int b_layout) {
  Random random(rows + columns + depth);
  const auto view = [](const std::vector<float>& data, int layout, int height, int width) {
    const Matrix<float> views[] = {
        {data.data(), width}, {data.data(), 1, height}, {data.data(), 2 * width, 2}};
    return views[layout];
  };
  const auto a = testing::RandomFloats(random, rows * depth * (1 + a_layout / 2));
  const auto b = testing::RandomFloats(random, depth * columns * (1 + b_layout / 2));
  const auto before = testing::RandomFloats(random, rows * (columns + 1));
  ForEachMixedCore([&](const Core& core) {
    std::vector<float> c = before;
    Product<float> p = {rows,
                        columns,
                        depth,
                        view(a, a_layout, rows, depth),
                        view(b, b_layout, depth, columns),
                        {c.data(), columns + 1}};
    const bool adds = random.Below(2) == 0;
    if (adds) p.addend = p.c;
    p.from_end = random.Below(2) == 0;
    MultiplyMixed(core, random.Below(8), p);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns && !::testing::Test::HasFatalFailure(); ++j)
        ExpectMixedElement(core.operands, p, i, j, adds ? before[i * (columns + 1) + j] : 0);
      ASSERT_EQ(p.c[i][columns], before[i * (columns + 1) + columns]);
    }
  });
}

TEST(MixedProductTest, OneRowMatchesAtEveryWidth) {
  for (int columns = 32; columns <= 210; columns += 3)
    CheckMixedProduct(1, columns, 128 + columns % 5, 0, columns % 2);
}

TEST(MixedProductTest, EveryLayoutMatchesAtAwkwardSizes) {
  for (int layouts = 0; layouts < 9; ++layouts) {
    CheckMixedProduct(3, 33, 131, layouts % 3, layouts / 3);
    CheckMixedProduct(23, 129, 33, layouts % 3, layouts / 3);
  }
  CheckMixedProduct(5, 32, kMostMixedDepth, 0, 1);
  CheckMixedProduct(9, 32, 1101, 1, 0);
}

// Parallel factors give the largest sum, and a single element the largest code.
TEST(MixedProductTest, RowsOfAnySizeStayApart) {
  constexpr int kDepth = kMostMixedDepth, kColumns = 32;
  const float values[] = {
      1, -1e12F, 1e-12F, 0, std::numeric_limits<float>::infinity(), std::nanf("")};
  std::vector<float> a;
  for (const float value : values) a.insert(a.end(), kDepth, value);
  a.resize(a.size() + kDepth);
  a.back() = 3;
  const std::vector<float> b(kDepth * kColumns, 0.5F);
  ForEachMixedCore([&](const Core& core) {
    float c[7][kColumns];
    MultiplyMixed(
        core, 7, {7, kColumns, kDepth, {a.data(), kDepth}, {b.data(), kColumns}, {c[0], kColumns}});
    for (int j = 0; j < kColumns; ++j) {
      for (int i = 0; i < 4; ++i)
        EXPECT_NEAR(c[i][j], values[i] * kDepth / 2, std::abs(values[i]) * 8) << i;
      EXPECT_FALSE(std::isfinite(c[4][j]));
      EXPECT_TRUE(std::isnan(c[5][j]));
      EXPECT_NEAR(c[6][j], 1.5, 0.01);
    }
  });
}

TEST(MixedProductTest, SmallAndVeryDeepProductsStayInFloat) {
  ForEachMixedCore([](const Core& core) {
    EXPECT_EQ(ChoosePacking<float>(8, 96, 32, core).operands, Operands::kFloat32);
    EXPECT_EQ(ChoosePacking<float>(8, 96, kMostMixedDepth + 1, core).operands, Operands::kFloat32);
  });
  testing::ForEachTarget([] { EXPECT_TRUE(IsSupported(FastestOperands())); });
}

}  // namespace
}  // namespace rondo::kernels
