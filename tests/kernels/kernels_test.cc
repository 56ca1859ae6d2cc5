#include <cmath>
#include <functional>
#include <limits>
#include <string>

#include "kernels/activation.h"
#include "kernels/matmul.h"
#include "kernels/vector.h"
#include "tests/kernels/each_target.h"

namespace rondo::kernels {
namespace {

using testing::ForEachTarget;
using testing::RandomFloats;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

TEST(DispatchTest, PicksTheBestTargetAndCanBeOverruled) {
  const Target best = ActiveTarget();
  for (const Target target : kTargets) EXPECT_TRUE(!IsSupported(target) || target <= best);
  UseTarget(Target::kPortable);
  EXPECT_STREQ(InstructionSet(), "portable");
  EXPECT_EQ(Lanes<float>(), 1);
  UseTarget(Target::kUndecided);
  EXPECT_EQ(ActiveTarget(), best);
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST(DispatchTest, FlushesDenormalsOnlyWhileAGuardLives) {
  const auto halve_smallest = [] {
    const float x = std::numeric_limits<float>::min();
    float y = 0;
    Affine(&x, 0.5F, 0.0F, &y, 1);
    return y;
  };
  float flushed = 1;
  {
    const FlushDenormals outer;
    { const FlushDenormals inner; }
    flushed = halve_smallest();
  }
  EXPECT_EQ(flushed, 0);
  EXPECT_GT(halve_smallest(), 0);
}
#endif

TEST(VectorTest, MatchesPlainLoopsAtEveryLength) {
  ForEachTarget([] {
    Random random(1);
    for (int n = 0; n <= 83; ++n) {
      const auto a = RandomFloats(random, n), b = RandomFloats(random, n, 1, 2);
      std::vector<float> y(n + 1, 7);
      const auto expect = [&](const std::function<double(int)>& expected) {
        for (int i = 0; i < n; ++i) ASSERT_NEAR(y[i], expected(i), 1e-6) << i << " of " << n;
        ASSERT_EQ(y[n], 7);
      };
      Add(a.data(), b.data(), y.data(), n);
      expect([&](int i) { return a[i] + b[i]; });
      Subtract(y.data(), b.data(), y.data(), n);
      expect([&](int i) { return a[i]; });
      Multiply(a.data(), b.data(), y.data(), n);
      expect([&](int i) { return a[i] * b[i]; });
      Divide(a.data(), b.data(), y.data(), n);
      expect([&](int i) { return a[i] / b[i]; });
      MultiplyAdd(a.data(), b.data(), a.data(), y.data(), n);
      expect([&](int i) { return a[i] * b[i] + a[i]; });
      Affine(a.data(), 2.0F, -1.0F, y.data(), n);
      AddScaled(b.data(), 0.5F, y.data(), n);
      expect([&](int i) { return 2 * a[i] - 1 + b[i] / 2; });

      double sum = 0, dot = 0;
      for (int i = 0; i < n; ++i) sum += a[i], dot += a[i] * b[i];
      EXPECT_NEAR(Sum(a.data(), n), sum, 1e-5);
      EXPECT_NEAR(Dot(a.data(), b.data(), n), dot, 1e-5);
    }
  });
}

struct ActivationCase {
  Activation activation;
  double (*function)(double x);
};

using Kind = ActivationKind;
constexpr ActivationCase kActivations[] = {
    {{Kind::kLinear}, [](double x) { return x; }},
    {{Kind::kSigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {{Kind::kTanh}, [](double x) { return std::tanh(x); }},
    {{Kind::kRelu}, [](double x) { return x > 0 ? x : 0; }},
    {{Kind::kHardSigmoid, 0.25, 0.5},
     [](double x) { return std::fmin(std::fmax(x / 4 + 0.5, 0), 1); }},
    {{Kind::kClamp, -1, 6}, [](double x) { return std::fmin(std::fmax(x, -1), 6); }},
    {{Kind::kAffine, 2, -3}, [](double x) { return 2 * x - 3; }},
    {{Kind::kLeakyRelu, 0.125}, [](double x) { return x > 0 ? x : x / 8; }},
    {{Kind::kThresholdedRelu, 0.5}, [](double x) { return x > 0.5 ? x : 0; }},
    {{Kind::kScaledTanh, 1.5, 0.75}, [](double x) { return 1.5 * std::tanh(0.75 * x); }},
    {{Kind::kElu, 2}, [](double x) { return x > 0 ? x : 2 * std::expm1(x); }},
    {{Kind::kSoftsign}, [](double x) { return x / (1 + std::abs(x)); }},
    {{Kind::kSoftplus}, [](double x) { return std::log1p(std::exp(x)); }},
};

// From 1e-4 to 80 on both sides of zero, and on no function's corner.
std::vector<float> Arguments() {
  std::vector<float> xs = {80};
  for (float x = 1e-4F; x < 80; x *= 1.031F) xs.insert(xs.end(), {x, -x});
  return xs;
}

TEST(ActivationTest, ValuesAndSlopesAreAccurate) {
  const std::vector<float> xs = Arguments();
  const int n = static_cast<int>(xs.size());
  const std::vector<double> wide_xs(xs.begin(), xs.end());
  for (const ActivationCase& test : kActivations) {
    SCOPED_TRACE(static_cast<int>(test.activation.kind));
    std::vector<double> values(n), slopes(n);
    Activate(test.activation, wide_xs.data(), values.data(), n);
    ActivateBackward(test.activation, wide_xs.data(), std::vector<double>(n, 1).data(),
                     slopes.data(), n);
    for (int i = 0; i < n; ++i) {
      const double x = xs[i];
      ASSERT_NEAR(values[i], test.function(x), 1e-12) << x;
      ASSERT_NEAR(slopes[i], (test.function(x + 1e-6) - test.function(x - 1e-6)) / 2e-6, 1e-6) << x;
    }
    ForEachTarget([&] {
      std::vector<float> ys = xs, dx(n, 1);
      Activate(test.activation, ys.data(), ys.data(), n);
      ActivateBackward(test.activation, xs.data(), std::vector<float>(n, 2).data(), dx.data(), n);
      for (int i = 0; i < n; ++i) {
        ASSERT_NEAR(ys[i], values[i], 6e-7 * std::abs(values[i])) << xs[i];
        ASSERT_NEAR(dx[i], 1 + 2 * slopes[i], 1e-6) << xs[i];
      }
    });
  }
}

TEST(ActivationTest, KeepsNanAndSaturatesExactly) {
  ForEachTarget([] {
    for (const ActivationCase& test : kActivations) {
      std::vector<float> xs(19, kNan);
      Activate(test.activation, xs.data(), xs.data(), 19);
      for (const float y : xs) EXPECT_TRUE(std::isnan(y)) << static_cast<int>(test.activation.kind);
    }
    const std::vector<float> xs = {-kInfinity, -1e30F, -200, 0, 20, 1e30F, kInfinity};
    std::vector<float> ys(7);
    Activate<float>({Kind::kTanh}, xs.data(), ys.data(), 7);
    EXPECT_EQ(ys, std::vector<float>({-1, -1, -1, 0, 1, 1, 1}));
    Activate<float>({Kind::kSigmoid}, xs.data(), ys.data(), 7);
    EXPECT_EQ(ys, std::vector<float>({0, 0, 0, 0.5, 1, 1, 1}));
  });
}

TEST(ActivationTest, ExpCoversTheWholeRange) {
  ForEachTarget([] {
    std::vector<float> xs = Arguments(), ys(xs.size() + 2);
    xs.insert(xs.end(), {88.7F, -87.3F});
    Exp(xs.data(), ys.data(), static_cast<int>(xs.size()));
    for (std::size_t i = 0; i < xs.size(); ++i)
      ASSERT_NEAR(ys[i] / std::exp(1.0 * xs[i]), 1, 3e-7) << xs[i];
    xs = {-kInfinity, -200, 0, 89, kInfinity, kNan};
    Exp(xs.data(), xs.data(), 6);
    EXPECT_TRUE(std::isnan(xs.back()));
    xs.pop_back();
    EXPECT_EQ(xs, std::vector<float>({0, 0, 1, kInfinity, kInfinity}));
  });
}

TEST(ActivationTest, SoftmaxNormalisesEachRowWithoutOverflow) {
  ForEachTarget([] {
    Random random(2);
    for (int columns = 1; columns <= 35; ++columns) {
      const float beta = columns % 3 == 0 ? -0.5F : 1;
      std::vector<float> x = RandomFloats(random, 3 * columns, 500, 510), y(x.size());
      if (columns > 1) x[1] = -beta * kInfinity;
      x.back() = kNan;
      Softmax(x.data(), beta, y.data(), 3, columns);
      for (int start : {0, columns}) {
        double sum = 0;
        for (int i = start; i < start + columns; ++i) sum += std::exp(1.0 * beta * x[i]);
        for (int i = start; i < start + columns; ++i) {
          ASSERT_NEAR(y[i], std::exp(1.0 * beta * x[i]) / sum, 3e-7) << columns;
        }
      }
      EXPECT_TRUE(std::isnan(y[2 * columns])) << columns;
    }
  });
}

enum class Addend { kNone, kBias, kResult };

// Compares one float product with the double one. Rows of c are an element further apart than they
// are long, and that gap must stay as it was.
void CheckProduct(Random& random, int rows, int columns, int depth, int form) {
  const bool transpose_a = (form & 1) != 0, transpose_b = (form & 2) != 0;
  const auto addend = static_cast<Addend>(random.Below(3));
  const auto run = [&]<class T>(const std::vector<T>& a, const std::vector<T>& b, std::vector<T> c,
                                const std::vector<T>& bias) {
    Product<T> product = {
        rows,
        columns,
        depth,
        transpose_a ? Matrix<T>{a.data(), 1, rows} : Matrix<T>{a.data(), depth},
        transpose_b ? Matrix<T>{b.data(), 1, depth} : Matrix<T>{b.data(), columns},
        {c.data(), columns + 1}};
    if (addend == Addend::kBias) product.addend = {bias.data(), 0};
    if (addend == Addend::kResult) product.addend = product.c;
    if (form >= 4) product.packing = ChoosePacking<T>(random.Below(8), columns, depth, HostCore());
    std::vector<T> packed(product.packing.size, kNan);
    if (product.packing) {
      Pack(product.packing, columns, depth, product.b, packed.data());
      product.b = {packed.data()};
      product.from_end = transpose_a;
    }
    MatMul(product);
    return c;
  };
  const auto a = RandomFloats(random, rows * depth), b = RandomFloats(random, depth * columns);
  const auto c = RandomFloats(random, rows * (columns + 1)), bias = RandomFloats(random, columns);
  const auto widen = [](const std::vector<float>& v) {
    return std::vector<double>(v.begin(), v.end());
  };
  const std::vector<double> expected = run(widen(a), widen(b), widen(c), widen(bias));
  ForEachTarget([&] {
    const std::vector<float> actual = run(a, b, c, bias);
    std::size_t i = 0;
    while (i < c.size() && std::abs(actual[i] - expected[i]) < 2e-5) ++i;
    EXPECT_EQ(i, c.size()) << rows << " x " << columns << " x " << depth << ", form " << form;
  });
}

TEST(MatMulTest, DoubleGivesTheTextbookProduct) {
  const double a[] = {1, 2, 3, 4}, b[] = {5, 6, 7, 8}, bias[] = {100, 200};
  std::vector<double> c(4);
  MatMul<double>({2, 2, 2, {a, 2}, {b, 2}, {c.data(), 2}, {bias, 0}});
  EXPECT_EQ(c, std::vector<double>({119, 222, 143, 250}));
  MatMul<double>({2, 2, 2, {a, 2}, {b, 1, 2}, {c.data(), 2}});
  EXPECT_EQ(c, std::vector<double>({17, 23, 39, 53}));
  AddColumnSums<double>(2, 2, {a, 2}, c.data());
  EXPECT_EQ(c, std::vector<double>({21, 29, 39, 53}));
}

TEST(MatMulTest, OneRowMatchesAtEveryWidth) {
  Random random(3);
  for (int columns = 0; columns <= 420; columns += columns < 100 ? 1 : 7) {
    for (const int form : {0, 2, 6, 7}) CheckProduct(random, 1, columns, 1 + columns % 11, form);
  }
}

TEST(MatMulTest, EveryFormMatchesAtAwkwardSizes) {
  Random random(4);
  for (const int rows : {0, 2, 3, 7, 8, 9, 37}) {
    for (const int columns : {1, 3, 4, 8, 9, 16, 20, 33, 101}) {
      for (const int depth : {0, 1, 5, 35}) {
        for (int form = 0; form < 8; ++form) CheckProduct(random, rows, columns, depth, form);
      }
    }
  }
}

TEST(MatMulTest, APassFromTheEndGivesTheSameBits) {
  Random random(6);
  constexpr int kDepth = 70;
  ForEachTarget([&] {
    for (const int columns : {5, 97, 200, 397}) {
      const auto a = RandomFloats(random, kDepth), b = RandomFloats(random, kDepth * columns);
      const Packing packing = ChoosePacking<float>(1, columns, kDepth, HostCore());
      if (!packing) continue;
      std::vector<float> packed(packing.size), first(columns), second(columns);
      Pack<float>(packing, columns, kDepth, {b.data(), columns}, packed.data());
      MatMul<float>({1, columns, kDepth, {a.data()}, {packed.data()}, {first.data()}, {}, packing});
      MatMul<float>(
          {1, columns, kDepth, {a.data()}, {packed.data()}, {second.data()}, {}, packing, true});
      EXPECT_EQ(first, second) << columns;
    }
  });
}

TEST(MatMulTest, PanelsSuitAnyFirstCache) {
  Random random(7);
  constexpr int kDepth = 128, kColumns = 391;
  const auto a = RandomFloats(random, kDepth), b = RandomFloats(random, kDepth * kColumns);
  ForEachTarget([&] {
    std::vector<float> expected(kColumns), actual(kColumns);
    MatMul<float>({1, kColumns, kDepth, {a.data()}, {b.data(), kColumns}, {expected.data()}});
    Core core = HostCore();
    for (core.first_cache_bytes = 4096; core.first_cache_bytes < 1 << 19;) {
      const Packing packing = ChoosePacking<float>(1, kColumns, kDepth, core);
      if (!packing) return;
      std::vector<float> packed(packing.size);
      Pack<float>(packing, kColumns, kDepth, {b.data(), kColumns}, packed.data());
      MatMul<float>(
          {1, kColumns, kDepth, {a.data()}, {packed.data()}, {actual.data()}, {}, packing});
      for (int j = 0; j < kColumns; ++j) ASSERT_NEAR(actual[j], expected[j], 2e-5) << j;
      core.first_cache_bytes += core.first_cache_bytes / 4;
    }
  });
}

TEST(MatMulTest, LargeProductsMatchAcrossTheirBlocks) {
  Random random(5);
  for (int form = 0; form < 4; ++form) {
    CheckProduct(random, 259, 35, 131, form);
    CheckProduct(random, 200, 3, 131, form);
    CheckProduct(random, 33, 17, 515, form);
    for (const int columns : {45, 101, 397}) CheckProduct(random, 1 + 2 * form, columns, 101, 7);
  }
}

}  // namespace
}  // namespace rondo::kernels
