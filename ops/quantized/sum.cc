// MEAN and SUM on codes.

#include <bit>
#include <numeric>

#include "kernels/integer/windows.h"
#include "ops/common/loop_nest.h"
#include "ops/quantized/integer_op.h"
#if RONDO_COMPILER
#include "ops/common/validate.h"
#include "ops/op_code.h"
#endif  // RONDO_COMPILER

namespace rondo::quantized {
namespace {

struct Sum {
  LoopNest nest;  // Over the output and the input.
  int outputs;
  CodeFormat from;
  Multiplier ratio;
  CodeRange to;
  int sums_buffer;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) {
    const std::size_t size = node.input(0).shape.size();
    const int spare_bits = node.input(0).type == DType::kInt16 ? 0 : 8;
    return size > 0 && static_cast<std::int64_t>(size / node.output(0).shape.size()) <=
                           kSafeCodes << spare_bits;
  }

  Status Prepare(PrepareContext& context) {
    RONDO_ASSIGN(const unsigned axes, AxesOf(context, 1));
    const Shape& shape = context.input(0).shape;
    int terms = outputs = 1;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      const bool reduced = (axes >> axis & 1) != 0;
      nest.Enclose(shape[axis], {reduced ? 0 : outputs, outputs * terms});
      (reduced ? terms : outputs) *= shape[axis];
    }
    const Codes x = Codes::Of(context.input(0));
    const Codes y = Codes::Of(context.output(0));
    from = x.format();
    to = y.range();
    ratio = Multiplier::Of(static_cast<double>(x.scale) / y.scale);
    if (context.op() == OpCode::kMean) {
      const int bits = static_cast<int>(std::bit_width(static_cast<unsigned>(terms)));
      const int shift = std::min<int>(bits - 1, 31 + ratio.exponent);
      ratio = {static_cast<std::int32_t>((std::int64_t{ratio.fraction} << shift) / terms),
               ratio.exponent - shift};
    }
    sums_buffer = context.AddBuffer(BufferKind::kScratch, outputs * sizeof(std::int32_t));
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [nest, outputs, from, ratio, to, sums_buffer] = frame.params<Sum>();
    auto* sums = frame.buffer<std::int32_t>(sums_buffer);
    std::fill_n(sums, outputs, 0);
    // Of two neighbouring axes, one is reduced and the other is not.
    Walk walk(nest, 1, 2);
    const int columns = static_cast<int>(walk.size(0));
    const int rows = static_cast<int>(walk.size(1));
    const bool reduces_columns = walk.stride(0) == 0;
    std::int32_t part[kStretch];
    do {
      const std::byte* x = from.At(frame.input<void>(0), walk.at(1));
      std::int32_t* y = sums + walk.at(0);
      for (int first = 0; first < columns; first += kStretch) {
        const int count = StretchAt(first, columns);
        for (int row = 0; reduces_columns && row < rows; ++row) {
          kernels::LoadSteps(from.At(x, row * columns + first), from, count, part);
          y[row] += std::accumulate(part, part + count, std::int32_t{0});
        }
        if (reduces_columns) continue;
        kernels::SumWindows({1, count, rows, 1, from, from.At(x, first), 0, columns, 0, part});
        for (int i = 0; i < count; ++i) y[first + i] += part[i];
      }
    } while (walk.Next());
    StoreSteps(sums, outputs, ratio, to, frame.output<void>(0), 0);
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Sum);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
