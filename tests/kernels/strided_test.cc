// The kernels that read strided operands: copies, broadcasting and the depthwise filter.

#include <cmath>

#include "kernels/broadcast.h"
#include "kernels/depthwise.h"
#include "kernels/layout.h"
#include "tests/kernels/each_target.h"

namespace rondo::kernels {
namespace {

using testing::ForEachTarget;
using testing::RandomFloats;

constexpr int kSizes[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33};

void CheckCopy(int rows, int columns, int row_stride, int column_stride) {
  Random random(1);
  const auto x =
      RandomFloats(random, (rows - 1) * row_stride + (columns - 1) * std::abs(column_stride) + 1);
  const Matrix<float> from = {x.data() + (column_stride < 0 ? columns - 1 : 0), row_stride,
                              column_stride};
  std::vector<float> y(rows * (columns + 1), 7);
  CopyMatrix<float>(rows, columns, from, {y.data(), columns + 1});
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j <= columns; ++j) {
      ASSERT_EQ(y[i * (columns + 1) + j], j < columns ? *from.At(i, j) : 7)
          << rows << " by " << columns << ", strides " << row_stride << " and " << column_stride;
    }
  }
}

TEST(CopyMatrixTest, CopiesEveryLayoutAndNothingBeyond) {
  ForEachTarget([] {
    CheckCopy(2, 259, 260, 1);
    for (const int rows : {1, 3, 4, 7, 9}) {
      for (const int columns : kSizes) {
        CheckCopy(rows, columns, columns + 2, 1);
        CheckCopy(rows, columns, 1, rows + 1);
        CheckCopy(rows, columns, 1, 0);
        CheckCopy(rows, columns, 0, 1);
        CheckCopy(rows, columns, 3, -1);
      }
    }
  });
}

float Combined(Combination how, float a, float b) {
  if (std::isnan(a) || (std::isnan(b) && how != Combination::kPrelu)) return NAN;
  const float results[] = {
      a + b, a - b, a * b, a / b, std::max(a, b), std::min(a, b), a > 0 ? a : a * b};
  return results[static_cast<int>(how)];
}

TEST(CombineTest, MatchesPlainLoopsForEveryBroadcast) {
  ForEachTarget([] {
    Random random(2);
    constexpr int kRows = 3;
    for (const int columns : kSizes) {
      auto a = RandomFloats(random, kRows * columns), b = RandomFloats(random, kRows * columns);
      a.back() = b[1] = NAN;
      const auto layout = [&](const std::vector<float>& data, int index) {
        const Matrix<float> layouts[] = {
            {data.data(), columns, 1}, {data.data(), 0, 1}, {data.data(), 1, 0}};
        return layouts[index];
      };
      for (int kind = 0; kind <= static_cast<int>(Combination::kPrelu); ++kind) {
        for (int layouts = 0; layouts < 9; ++layouts) {
          const auto how = static_cast<Combination>(kind);
          const Matrix<float> u = layout(a, layouts / 3), v = layout(b, layouts % 3);
          std::vector<float> y(kRows * columns);
          Combine(how, kRows, columns, u, v, y.data());
          for (int i = 0; i < kRows * columns; ++i) {
            const float expected =
                Combined(how, *u.At(i / columns, i % columns), *v.At(i / columns, i % columns));
            ASSERT_TRUE(std::isnan(expected) ? std::isnan(y[i]) : y[i] == expected)
                << "kind " << kind << ", element " << i << " of " << columns << " columns";
          }
        }
      }
    }
  });
}

TEST(DepthwiseTest, MatchesPlainLoops) {
  ForEachTarget([] {
    Random random(3);
    for (const int channels : kSizes) {
      for (const int stops : {1, 4, 7}) {
        // Two of three tap columns, in two rows, with stride 2 and dilation 3.
        const int row_stride = (2 * (stops - 1) + 4) * channels;
        const auto x = RandomFloats(random, 2 * row_stride);
        const auto filter = RandomFloats(random, 5 * channels),
                   bias = RandomFloats(random, channels);
        std::vector<float> y(stops * channels);
        Depthwise<float>({stops, channels, 2, 2, x.data(), 2 * channels, row_stride, 3 * channels,
                          filter.data(), 3 * channels, stops > 1 ? bias.data() : nullptr,
                          y.data()});
        for (int index = 0; index < stops * channels; ++index) {
          const int c = index % channels;
          double sum = stops > 1 ? bias[c] : 0;
          for (int tap = 0; tap < 4; ++tap) {
            sum += x[tap / 2 * row_stride + (index / channels * 2 + tap % 2 * 3) * channels + c] *
                   filter[(tap / 2 * 3 + tap % 2) * channels + c];
          }
          ASSERT_NEAR(y[index], sum, 1e-6) << index << " with " << channels << " channels";
        }
      }
    }
  });
}

}  // namespace
}  // namespace rondo::kernels
