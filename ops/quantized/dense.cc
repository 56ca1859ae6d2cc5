// FULLY_CONNECTED on codes.

#include "ops/quantized/layer.h"

namespace rondo::quantized {
namespace {

struct Dense {
  ProductLayer product;
  int rows;  // Of one call.

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) { return Layer::Suits(node, 0); }

  Status Prepare(PrepareContext& context) {
    const Shape& weights = context.input(Layer::kWeights).shape;
    rows = static_cast<int>(context.input(Layer::kX).shape.size() / weights[1]);
    product.Prepare(context, 1, weights[0], weights[1],
                    std::int64_t{rows} * Layer::TakeCalls(context));
    return {};
  }

  static void Pack(Frame& frame) { frame.params<Dense>().product.matrices.Pack(frame); }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [product, rows] = frame.params<Dense>();
    const CodeFormat& format = product.layer.x;
    const int in = product.matrices.matrix.depth;
    const int out = product.matrices.matrix.outputs;
    const int total = rows * frame.calls();
    const void* x = frame.input<void>(Layer::kX);
    for (int row = 0; row < total; row += product.rows_at_once) {
      product.Apply(frame,
                    {std::min(product.rows_at_once, total - row), format.At(x, row * in), in,
                     format.At(x, total * in)},
                    product.matrices.In(frame), 0, row * out);
    }
    product.layer.sink.Finish(frame, total * out);
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Dense);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
