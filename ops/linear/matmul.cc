// y [...,rows,columns] = a [...,rows,depth] b [...,depth,columns]. The leading axes broadcast.

#include "kernels/matmul.h"

#include "ops/common/dims.h"
#include "ops/define_op.h"
#include "ops/linear/matrix_packing.h"

namespace rondo {
namespace {

// One side of the product, as a stack of matrices after any transposition.
struct Factor {
#if RONDO_COMPILER
  static Factor Of(const Shape& shape, bool transpose) {
    Factor factor{{},
                  shape[shape.rank() - (transpose ? 1 : 2)],
                  shape[shape.rank() - (transpose ? 2 : 1)],
                  transpose};
    for (int axis = 0; axis < shape.rank() - 2; ++axis) factor.stack.push_back(shape[axis]);
    return factor;
  }
#endif  // RONDO_COMPILER

  // Where the matrix that goes with matrix `index` of the result starts.
  std::ptrdiff_t Offset(const Dims& result_stack, int index) const {
    std::ptrdiff_t offset = 0;
    std::ptrdiff_t stride = std::ptrdiff_t{rows} * columns;
    for (int back = 1; back <= stack.rank(); ++back) {
      const int size = result_stack[result_stack.rank() - back];
      if (stack[stack.rank() - back] != 1) {
        offset += index % size * stride;
        stride *= size;
      }
      index /= size;
    }
    return offset;
  }

  template <class T>
  kernels::Matrix<T> At(const T* data) const {
    return transposed ? kernels::Matrix<T>{data, 1, rows} : kernels::Matrix<T>{data, columns, 1};
  }

  Dims stack;
  int rows = 0;
  int columns = 0;
  bool transposed = false;
};

// Adds left right to the gradient of a factor, which is stored as the factor is.
template <class T>
void AddToGradient(T* gradient, bool transposed, int rows, int columns, int depth,
                   const kernels::Matrix<T>& left, const kernels::Matrix<T>& right) {
  if (transposed) {
    return AddToGradient(gradient, false, columns, rows, depth, right.Transposed(),
                         left.Transposed());
  }
  kernels::MatMul<T>({rows, columns, depth, left, right, {gradient, columns}, {gradient, columns}});
}

template <class T>
struct MatMul {
  struct Params {
    Factor a;
    Factor b;
    Dims stack;
    int count;  // The size of `stack`.
    PackedInput packed;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {
        .family = Family::kProduct, .data_inputs = 2, .roles = {Role::kWeights, Role::kWeights}};
  }

  // The axes of the stack are kept, and so are the rows of a.
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    const int rank = node.input(query.input).shape.rank();
    const bool rows = query.input == 0 && query.axis == rank - 2 &&
                      !node.attributes<MatMulAttributes>().transpose_a;
    return AxisMap::KeptIf(rows || query.axis < rank - 2,
                           query.axis + node.output(0).shape.rank() - rank);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    RONDO_TRY(context.ExpectType(1, DType::kFloat32));
    const Shape& a_shape = context.input(0).shape;
    const Shape& b_shape = context.input(1).shape;
    const auto refuse = [&](const char* reason) {
      return InvalidFile("cannot multiply %s by %s: %s", a_shape.ToString().c_str(),
                         b_shape.ToString().c_str(), reason);
    };
    if (a_shape.rank() < 2 || b_shape.rank() < 2) return refuse("expected rank 2 or more");
    const auto attributes = context.attributes<MatMulAttributes>();
    const Factor a = Factor::Of(a_shape, attributes.transpose_a);
    const Factor b = Factor::Of(b_shape, attributes.transpose_b);
    if (a.columns != b.rows) return refuse("the inner dimensions differ");
    RONDO_ASSIGN(Shape y, Broadcast(a.stack.ToShape(), b.stack.ToShape()));
    y.push_back(a.rows);
    y.push_back(b.columns);
    return context.SetOutput(0, DType::kFloat32, y);
  }

  static Work WorkOf(const NodeView& node) {
    const Factor a =
        Factor::Of(node.input(0).shape, node.attributes<MatMulAttributes>().transpose_a);
    const Factor y = Factor::Of(node.output(0).shape, false);
    return WorkWithProducts(node, ElementsOf(node.output(0)) * a.columns +
                                      kStepWork * static_cast<Work>(y.stack.size()));
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const auto attributes = context.attributes<MatMulAttributes>();
    Factor& a = params.a = Factor::Of(context.input(0).shape, attributes.transpose_a);
    Factor& b = params.b = Factor::Of(context.input(1).shape, attributes.transpose_b);
    params.stack = Factor::Of(context.output(0).shape, false).stack;
    if (b.stack.size() == 1) {
      std::int64_t calls = 1;
      if (!a.transposed) {  // Then all of a, and all of its calls, are one tall matrix.
        a.rows *= a.stack.size();
        params.stack = a.stack = b.stack = {};
        if (!context.per_call(1)) {
          context.TakeAllCalls();
          calls = context.max_calls();
        }
      }
      params.packed = PackedInput::Plan<T>(context, 1, a.rows * calls, b.columns, b.rows);
    }
    params.count = params.stack.size();
    if (context.needs_gradient(0)) context.KeepInput(1);
    if (context.needs_gradient(1)) context.KeepInput(0);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Pack(Frame& frame) {
    const auto& [a, b, stack, count, packed] = frame.params<Params>();
    packed.Fill(frame, b.columns, b.rows, b.At(frame.input<T>(1)));
  }

  static void Forward(Frame& frame) {
    const auto& [a, b, stack, count, packed] = frame.params<Params>();
    const int rows = a.rows * frame.calls();
    const T* b_data = packed.packing ? frame.buffer<T>(packed.buffer) : frame.input<T>(1);
    for (int i = 0; i < count; ++i) {
      kernels::MatMul<T>({.rows = rows,
                          .columns = b.columns,
                          .depth = b.rows,
                          .a = a.At(frame.input<T>(0) + a.Offset(stack, i)),
                          .b = b.At(b_data + b.Offset(stack, i)),
                          .c = {frame.output<T>(0) + i * rows * b.columns, b.columns},
                          .packing = packed.packing});
    }
  }

  static void Backward(Frame& frame) {
    const auto& [a, b, stack, count, packed] = frame.params<Params>();
    const int rows = a.rows * frame.calls();
    for (int i = 0; i < count; ++i) {
      const kernels::Matrix<T> dy = {frame.output_gradient<T>(0) + i * rows * b.columns, b.columns};
      const std::ptrdiff_t in_a = a.Offset(stack, i), in_b = b.Offset(stack, i);
      if (T* da = frame.input_gradient<T>(0)) {
        AddToGradient(da + in_a, a.transposed, rows, a.columns, b.columns, dy,
                      b.At(frame.input<T>(1) + in_b).Transposed());
      }
      if (T* db = frame.input_gradient<T>(1)) {
        AddToGradient(db + in_b, b.transposed, b.rows, b.columns, rows,
                      a.At(frame.input<T>(0) + in_a).Transposed(), dy);
      }
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(MatMul, MatMul);

}  // namespace rondo
