// y = x w^T + bias, for w [out,in]

#include "kernels/matmul.h"
#include "ops/define_op.h"
#include "ops/linear/matrix_packing.h"

namespace rondo {
namespace {

template <class T>
struct Dense {
  enum : int { kX, kWeights, kBias };

  struct Params {
    int rows;  // Of one call.
    int in;
    int out;
    PackedInput packed;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {.family = Family::kProduct,
            .roles = {Role::kNoParameter, Role::kWeights, Role::kBias},
            .activation_input = kBias + 1};
  }

  // Whatever its shape, x is read as rows.
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    const Shape& weights = node.input(kWeights).shape;
    if (query.stride % weights[1] != 0) return AxisMap{};
    return AxisMap{.kind = AxisMap::kKept, .stride = query.stride / weights[1] * weights[0]};
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2, 1));
    for (const int index : {kX, kBias}) RONDO_TRY(context.ExpectType(index, DType::kFloat32));
    RONDO_TRY(ExpectWeights(context, kWeights));
    const Shape& x = context.input(kX).shape;
    const Shape& weights = context.input(kWeights).shape;
    if (weights.rank() != 2 || weights[1] == 0) {
      return InvalidFile("the weights have shape %s, expected [outputs,inputs]",
                         weights.ToString().c_str());
    }
    const int out = weights[0], in = weights[1];
    if (context.has_input(kBias) &&
        context.input(kBias).shape.size() != static_cast<std::size_t>(out)) {
      return context.ExpectShape(kBias, {out});
    }
    const bool keep_dims = context.attributes<DenseAttributes>().keep_dims;
    if (keep_dims ? x.rank() == 0 || x.back() != in : x.size() % in != 0) {
      return InvalidFile("the input has shape %s, but the weights take rows of %d",
                         x.ToString().c_str(), in);
    }
    Shape y = keep_dims ? x : Shape{static_cast<int>(x.size() / in), in};
    y[y.rank() - 1] = out;
    return context.SetOutput(0, DType::kFloat32, y);
  }

  static Work WorkOf(const NodeView& node) {
    return WorkWithProducts(node, ElementsOf(node.output(0)) * node.input(kWeights).shape[1]);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params.out = context.input(kWeights).shape[0];
    params.in = context.input(kWeights).shape[1];
    params.rows = static_cast<int>(context.input(kX).shape.size() / params.in);
    std::int64_t rows = params.rows;
    if (!context.per_call(kWeights) && !context.per_call(kBias)) {
      context.TakeAllCalls();
      rows *= context.max_calls();
    }
    params.packed = PackedInput::PlanWeights<T>(context, kWeights, 0, rows, params.out, params.in);
    if (context.needs_gradient(kX)) context.KeepInput(kWeights);
    if (context.needs_gradient(kWeights)) context.KeepInput(kX);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Pack(Frame& frame) {
    const auto& [rows, in, out, packed] = frame.params<Params>();
    packed.Fill(frame, out, in, kernels::Matrix<T>{frame.input<T>(kWeights), 1, in});
  }

  static void Forward(Frame& frame) {
    const auto& [rows, in, out, packed] = frame.params<Params>();
    const T* weights = packed.packing ? frame.buffer<T>(packed.buffer) : frame.input<T>(kWeights);
    packed.template Apply<T>(frame, {.rows = rows * frame.calls(),
                                     .columns = out,
                                     .depth = in,
                                     .a = {frame.input<T>(kX), in},
                                     .b = {weights, 1, in},
                                     .c = {frame.output<T>(0), out},
                                     .addend = {frame.input<T>(kBias), 0},
                                     .packing = packed.packing});
  }

  static void Backward(Frame& frame) {
    const Params& params = frame.params<Params>();
    const int rows = params.rows * frame.calls(), in = params.in, out = params.out;
    const kernels::Matrix<T> dy = {frame.output_gradient<T>(0), out};
    if (T* dx = frame.input_gradient<T>(kX)) {
      params.packed.template ApplyBack<T>(
          frame, 0, {rows, in, out, dy, {frame.input<T>(kWeights), in}, {dx, in}, {dx, in}});
    }
    if (T* dw = frame.input_gradient<T>(kWeights)) {
      kernels::MatMul<T>(
          {out, in, rows, dy.Transposed(), {frame.input<T>(kX), in}, {dw, in}, {dw, in}});
    }
    if (T* db = frame.input_gradient<T>(kBias))
      kernels::AddColumnSums<T>(rows, out, {dy.data, out}, db);
  }
};

}  // namespace

RONDO_DEFINE_OP(Dense, Dense);

}  // namespace rondo
