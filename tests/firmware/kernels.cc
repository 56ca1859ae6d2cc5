// The float kernels on an emulated board, against plain loops and against their own double forms.

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <iterator>
#include <limits>

#include "base/random.h"
#include "kernels/cells.h"
#include "kernels/matmul.h"
#include "kernels/update.h"
#include "report.h"

namespace rondo::kernels {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void Expect(bool holds, const char* what, std::initializer_list<int> where) {
  if (holds) return;
  for (const int number : where) Report("at", number);
  Fail(what);
}

void CheckCounter() {
  int left = 100'000;
  StartCounting();
  asm volatile("1: subs %0, #1\n bne 1b" : "+r"(left)::"cc");
  const int counted = static_cast<int>(InstructionsCounted());
  Expect(counted >= 200'000 && counted < 200'100, "the instruction counter is off", {counted});
}

// Small integers make every sum exact. All around them is NaN, which shows any stray read.
struct Operand {
  static constexpr int kMargin = 32;

  Matrix<float> Fill(Random& random, int rows, int columns, int row_stride, int column_stride) {
    const int last_row = std::max(rows - 1, 0) * std::abs(row_stride);
    size = 2 * kMargin + last_row + columns * column_stride;
    std::fill_n(values, size, kNan);
    float* first = values + kMargin + 1 + (row_stride < 0 ? last_row : 0);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j)
        first[i * row_stride + j * column_stride] = static_cast<int>(random.Below(17)) - 8;
    }
    return {first, row_stride, column_stride};
  }
  // With adjacent columns, with adjacent rows, or with neither and backwards.
  Matrix<float> FillInLayout(Random& random, int rows, int columns, int layout) {
    const int gap = random.Below(2) * 3;
    if (layout == 0) return Fill(random, rows, columns, columns + gap, 1);
    if (layout == 1) return Fill(random, rows, columns, 1, rows + gap);
    return Fill(random, rows, columns, -2 * columns - gap, 2);
  }

  float values[6000];
  int size;
};

void CheckProduct(Random& random, int rows, int columns, int depth, int a_layout, int b_layout) {
  static Operand as, bs, cs, biases, expected;
  const Matrix<float> a = as.FillInLayout(random, rows, depth, a_layout);
  const Matrix<float> b = bs.FillInLayout(random, depth, columns, b_layout);
  const Matrix<float> old = cs.FillInLayout(random, rows, columns, 0);
  const Rows<float> c = {const_cast<float*>(old.data), old.row_stride};
  const Rows<const float> addends[] = {{}, {biases.Fill(random, 1, columns, 0, 1).data, 0}, c};
  const Rows<const float> addend = addends[random.Below(3)];

  std::copy_n(cs.values, cs.size, expected.values);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) {
      float sum = addend.data != nullptr ? addend[i][j] : 0;
      for (int k = 0; k < depth; ++k) sum += *a.At(i, k) * *b.At(k, j);
      expected.values[c[i] + j - cs.values] = sum;
    }
  }
  MatMul<float>({rows, columns, depth, a, b, c, addend});
  for (int i = 0; i < cs.size; ++i) {
    Expect(std::isnan(expected.values[i]) ? std::isnan(cs.values[i])
                                          : cs.values[i] == expected.values[i],
           "a product is wrong", {rows, columns, depth, a_layout, b_layout, i});
  }
}

void CheckProducts(Random& random) {
  for (int depth = 0; depth <= 33; ++depth) {
    for (const int columns : {0, 1, 3, 4, 7, 12, 16, 21, 34, 47}) {
      for (int layout = 0; layout < 9; ++layout)
        CheckProduct(random, 1 + random.Below(3), columns, depth, layout / 3, layout % 3);
    }
  }
  for (const int rows : {0, 15, 16, 22, 64, 67, 133}) {
    for (const int columns : {1, 3, 9, 16, 18}) {
      for (int layout = 0; layout < 9; ++layout)
        CheckProduct(random, rows, columns, 1 + random.Below(17), layout / 3, layout % 3);
    }
  }
}

// Every array of a step, forwards and backwards, with room that must stay as it is.
template <class T>
struct CellArrays {
  static constexpr int kArrays = 13, kLength = 5 * 21 + 4;

  void Fill(Random random) {
    for (auto& array : values) {
      for (T& value : array) value = random.Uniform(-1, 1);
    }
    for (int i = 0; i < kLength; i += 5) values[0][i] = static_cast<float>(values[0][i]) * 16;
  }
  CellStep<T> Step(bool options) {
    return {values[0],
            values[1],
            values[2],
            values[3],
            options ? values[4] : nullptr,
            values[5],
            values[6],
            options ? values[7] : nullptr};
  }
  CellBackwardStep<T> Back(bool options) {
    return {values[0],
            values[2],
            values[8],
            options ? values[9] : nullptr,
            values[10],
            values[5],
            values[11],
            options ? values[7] : nullptr,
            options ? values[12] : nullptr};
  }

  T values[kArrays][kLength];
};

template <class T>
void RunCell(int kind, const Cell& cell, bool options, CellArrays<T>& arrays, bool backward) {
  const CellKernel<T> forwards[] = {GruStep<T>(), GruResetStep<T>(), GruBlendStep<T>(),
                                    LstmStep<T>(), RnnStep<T>()};
  const CellBackwardKernel<T> backwards[] = {GruBackward<T>(), GruResetBackward<T>(),
                                             GruBlendBackward<T>(), LstmBackward<T>(),
                                             RnnBackward<T>()};
  backward ? backwards[kind](cell, arrays.Back(options))
           : forwards[kind](cell, arrays.Step(options));
}

void CheckCells(Random& random) {
  const Gate sigmoid = Gate::Of({ActivationKind::kSigmoid});
  const Gate tanh = Gate::Of({ActivationKind::kTanh});
  const Gate ramp = Gate::Of({ActivationKind::kHardSigmoid, 0.2F, 0.5F});
  const Cell cells[] = {
      {0, sigmoid, tanh, false, tanh},
      {0, sigmoid, tanh, true, tanh},
      {0, sigmoid, tanh, false, tanh, 0.5F},
      {0, sigmoid, tanh, false, tanh, 0, true},
      {0, sigmoid, tanh, false, tanh, 0, false, true},
      {0, sigmoid, tanh, false, sigmoid},
      {0, Gate::Of({ActivationKind::kSigmoid}, 1), Gate::Of({ActivationKind::kTanh}, 1), false,
       tanh},
      {0, ramp, Gate::Of({ActivationKind::kSoftsign}), false, Gate::Of({ActivationKind::kRelu})}};
  for (int form = 0; form < std::ssize(cells); ++form) {
    for (int kind = 0; kind < 5; ++kind) {
      for (const int units : {1, 3, 4, 6, 8, 21}) {
        Cell cell = cells[form];
        cell.units = units;
        const bool options = random.Below(2) != 0;
        const Random seed(random.Next());
        static CellArrays<float> found;
        static CellArrays<double> expected;
        found.Fill(seed);
        expected.Fill(seed);
        for (const bool backward : {false, true}) {
          RunCell(kind, cell, options, found, backward);
          RunCell(kind, cell, options, expected, backward);
          for (int array = 0; array < found.kArrays; ++array) {
            for (int i = 0; i < found.kLength; ++i) {
              const auto wanted = static_cast<float>(expected.values[array][i]);
              Expect(std::abs(found.values[array][i] - wanted) <= 2e-6F * (1 + std::abs(wanted)),
                     "a cell is wrong", {form, kind, units, backward, array, i});
            }
          }
        }
      }
    }
  }
}

// An RNN's cell shows its activation alone. Five units take both a whole vector and a part.
void CheckCurves() {
  for (const bool is_tanh : {false, true}) {
    Cell cell = Cell::Usual(5);
    if (!is_tanh) cell.candidate = cell.gate;
    const auto holds = [&](float x, const auto& test) {
      float record[5] = {x, x, x, x, x}, zeros[5] = {}, y[5];
      RnnStep<float>()(cell, {record, zeros, zeros, y});
      return test(y[0]) && test(y[4]);
    };
    const float bottom = is_tanh ? -1 : 0;
    for (float size = 1e-6F; size < 40; size *= 1.01F) {
      for (const float x : {size, -size}) {
        const double wanted = is_tanh ? std::tanh(double{x}) : 1 / (1 + std::exp(-double{x}));
        const double error = 6e-7 * (is_tanh ? std::abs(wanted) : 0.5);
        Expect(
            holds(x,
                  [&](float y) { return std::abs(y - wanted) <= error && y >= bottom && y <= 1; }),
            "a curve is off", {is_tanh, static_cast<int>(x * 1e6F)});
      }
    }
    for (const float x : {40.0F, 1e30F, kInfinity}) {
      Expect(holds(x, [](float y) { return y == 1; }) &&
                 holds(-x, [&](float y) { return y == bottom; }),
             "a curve does not reach its bounds", {is_tanh});
    }
    Expect(holds(kNan, [](float y) { return std::isnan(y); }), "a curve loses NaN", {is_tanh});
  }
}

void CheckUpdate(Random& random, int n, bool has_means, bool has_squares, bool divide_first) {
  const UpdateRule rule = {0.5F,         0.1F, 0.9F, 0.1F,  1.5F, 1e-3F,
                           divide_first, 0.8F, 0.2F, 0.99F, 0.1F};
  float found[4][16], expected[4][16];
  for (int array = 0; array < 4; ++array) {
    for (int i = 0; i < 16; ++i)
      found[array][i] = expected[array][i] = random.Uniform(array == 3 ? 0.1F : -1, 1);
  }
  UpdateWeights(rule, found[0], found[1], has_means ? found[2] : nullptr,
                has_squares ? found[3] : nullptr, n);
  auto& [weights, gradients, means, squares] = expected;
  for (int i = 0; i < n; ++i) {
    float d = rule.gradient_scale * gradients[i] + rule.decay * weights[i];
    if (has_squares) squares[i] = rule.square_keep * squares[i] + rule.square_gain * d * d;
    const float root = has_squares ? rule.root_scale * std::sqrt(squares[i]) + rule.epsilon : 1;
    if (divide_first) d /= root;
    if (has_means) d = means[i] = rule.mean_keep * means[i] + rule.mean_gain * d;
    weights[i] = rule.shrink * weights[i] - rule.rate * (divide_first ? d : d / root);
    gradients[i] = 0;
  }
  for (int array = 0; array < 4; ++array) {
    for (int i = 0; i < 16; ++i) {
      Expect(std::abs(found[array][i] - expected[array][i]) <= 1e-6F, "an update is wrong",
             {n, has_means, has_squares, divide_first, array, i});
    }
  }
}

}  // namespace
}  // namespace rondo::kernels

void Main() {
  namespace kernels = rondo::kernels;
  rondo::Random random(1);
  kernels::CheckCounter();
  kernels::CheckProducts(random);
  kernels::CheckCells(random);
  kernels::CheckCurves();
  for (int n = 0; n <= 13; ++n) {
    for (int form = 0; form < 8; ++form)
      kernels::CheckUpdate(random, n, (form & 1) != 0, (form & 2) != 0, (form & 4) != 0);
  }
}
