// SOFTMAX on 8-bit codes.

#include <bit>
#include <cmath>

#include "ops/quantized/integer_op.h"

namespace rondo::quantized {
namespace {

struct Softmax {
  static constexpr int kArgumentBits = 5;  // Before the point.
  static constexpr int kSumBits = 12;

  Table<std::int32_t> exps;  // By a code's distance below the largest of its row.
  int rows;
  int columns;
  CodeFormat from;
  CodeRange to;
  int row_buffer;

#if RONDO_COMPILER
  static double GainOf(const NodeView& node) {
    const double beta = node.attributes<SoftmaxAttributes>().beta;
    return std::ldexp(beta * Codes::Of(node.input(0)).scale, 31 - kArgumentBits);
  }

  static bool Suits(const NodeView& node) {
    const Codes y = Codes::Of(node.output(0));
    return !y.is_wide() && y.scale == 0x1p-8F && y.zero == y.lowest() && GainOf(node) > 1 &&
           GainOf(node) < 0x1p29 && node.input(0).shape.back() < 1 << kSumBits;
  }

  Status Prepare(PrepareContext& context) {
    const Multiplier gain = Multiplier::Of(GainOf(context));
    const int farthest = (((1 << kArgumentBits) - 1) << (31 - kArgumentBits)) >> gain.exponent;
    std::array<std::int32_t, 256> entries = {};
    for (int i = 0; i < std::ssize(entries) && i <= farthest; ++i)
      entries[i] = kernels::ExpOfNegative(gain.Times(-i), kArgumentBits);
    exps = context.AddConstants<std::int32_t>(entries);
    const Shape& shape = context.input(0).shape;
    rows = static_cast<int>(Product(shape, 0, shape.rank() - 1));
    columns = shape.back();
    from = Codes::Of(context.input(0)).format();
    to = Codes::Of(context.output(0)).range();
    row_buffer = context.AddBuffer(BufferKind::kScratch, columns * sizeof(std::int32_t));
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [exps, rows, columns, from, to, row_buffer] = frame.params<Softmax>();
    const std::span row(frame.buffer<std::int32_t>(row_buffer), columns);
    const std::int32_t* exp = frame.table(exps).data();
    for (std::ptrdiff_t i = 0; i < rows; ++i) {
      kernels::LoadSteps(from.At(frame.input<void>(0), i * columns), from, columns, row.data());
      std::int32_t largest = INT32_MIN;
      for (const std::int32_t value : row) largest = std::max(largest, value);
      std::uint32_t sum = 0;
      for (std::int32_t& value : row) {
        value = exp[largest - value];
        sum += (static_cast<std::uint32_t>(value) + (1U << (kSumBits - 1))) >> kSumBits;
      }
      // sum = (1 + fraction) 2^(kSumBits - zeros)
      const int zeros = std::countl_zero(sum);
      const std::int32_t inverse =
          kernels::ReciprocalOfOnePlus(static_cast<std::int32_t>((sum << zeros) & INT32_MAX));
      // A shift past 31 bits leaves less than a half.
      const int exponent = zeros - kSumBits - 31 + 8;
      StoreSteps(row.data(), columns,
                 exponent < -31 ? Multiplier{0, 0} : Multiplier{inverse, exponent}, to,
                 frame.output<void>(0), i * columns);
    }
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Softmax);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
