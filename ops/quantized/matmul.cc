// BATCH_MATMUL on codes: a dense layer whose weights are the columns of b.

#include "ops/common/loop_nest.h"
#include "ops/quantized/layer.h"

namespace rondo::quantized {
namespace {

template <class Code>
void TransposeCodes(const void* from, int rows, int columns, void* to) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      static_cast<Code*>(to)[column * rows + row] =
          static_cast<const Code*>(from)[row * columns + column];
    }
  }
}

struct MatMul {
  ProductLayer product;
  LoopNest stack;  // Over the matrices of y, a and b.
  int rows;
  int copy_of_a;  // Buffers for a factor whose rows do not run along the depth.
  int copy_of_b;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) {
    const int rank = node.input(Layer::kWeights).shape.rank();
    const bool transposed = node.attributes<MatMulAttributes>().transpose_b;
    return node.input(Layer::kX).shape.size() > 0 &&
           Layer::Suits(node, rank - (transposed ? 2 : 1));
  }

  Status Prepare(PrepareContext& context) {
    const auto attributes = context.attributes<MatMulAttributes>();
    const Shape& a = context.input(Layer::kX).shape;
    const Shape& y = context.output(0).shape;
    rows = y[y.rank() - 2];
    const int depth = a[a.rank() - (attributes.transpose_a ? 2 : 1)];
    product.Prepare(context, 1, y.back(), depth, rows, /*packs=*/false);
    const Shape strides[] = {StridesOf(y), BroadcastStrides(a, y.rank()),
                             BroadcastStrides(context.input(Layer::kWeights).shape, y.rank())};
    for (int axis = y.rank() - 3; axis >= 0; --axis)
      stack.Enclose(y[axis], {strides[0][axis], strides[1][axis], strides[2][axis]});
    const auto add_copy = [&](bool wanted, std::size_t bytes) {
      return wanted ? context.AddBuffer(BufferKind::kScratch, SaturatingMultiply(bytes, depth))
                    : -1;
    };
    copy_of_a = add_copy(attributes.transpose_a, product.layer.x.BytesOf(rows));
    copy_of_b = add_copy(!attributes.transpose_b, y.back());
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [product, stack, rows, copy_of_a, copy_of_b] = frame.params<MatMul>();
    const CodeFormat& format = product.layer.x;
    const int depth = product.matrices.matrix.depth;
    const int columns = product.matrices.matrix.outputs;
    Walk walk(stack, 1, 0);
    do {
      const void* a = format.At(frame.input<void>(Layer::kX), walk.at(1));
      const void* b = frame.input<std::byte>(Layer::kWeights) + walk.at(2);
      if (void* copy = frame.buffer<void>(copy_of_a)) {
        (format.is_wide() ? TransposeCodes<std::int16_t> : TransposeCodes<std::byte>)(a, depth,
                                                                                      rows, copy);
        a = copy;
      }
      if (void* copy = frame.buffer<void>(copy_of_b)) {
        TransposeCodes<std::byte>(b, depth, columns, copy);
        b = copy;
      }
      for (int row = 0; row < rows; row += product.rows_at_once) {
        product.Apply(frame,
                      {std::min(product.rows_at_once, rows - row), format.At(a, row * depth), depth,
                       format.At(a, rows * depth)},
                      b, 0, walk.at(0) + row * columns);
      }
    } while (walk.Next());
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(MatMul);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
