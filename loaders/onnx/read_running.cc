// Running sums and products along an axis. Those without an op are loops, which become a SCAN.

#include <limits>

#include "loaders/onnx/loop_builder.h"
#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

int RunningAxis(Builder& b, NodeReader& node) {
  const std::vector<int> axes = node.Axes(node.Input(1), b.Rank(node.Input(0)));
  if (axes.size() != 1) Refuse(InvalidFile("needs one axis"));
  return axes[0];
}

// One row of x along `axis`, filled with a number.
TensorId RowOf(Builder& b, TensorId x, int axis, double value) {
  const TensorId dims = b.Concat({b.Dims(x, 0, axis), b.Dims(x, axis + 1, b.Rank(x))});
  return b.Op(kFill, {dims, b.Scalar(value, b.Type(x))});
}

Ids CumSum(Builder& b, NodeReader& node) {
  return {b.Op(kCumSum, {node.Input(0), b.Scalar(RunningAxis(b, node), DType::kInt32)},
               CumSumAttributes{node.Flag("exclusive"), node.Flag("reverse")})};
}

Ids CumProd(Builder& b, NodeReader& node) {
  const int axis = RunningAxis(b, node);
  const bool exclusive = node.Flag("exclusive");
  const bool reverse = node.Flag("reverse");
  const auto ordered = [&](TensorId x) {
    return reverse ? b.Op(kReverse, {x, b.Ints({axis})}) : x;
  };
  const TensorId x = ordered(node.Input(0));
  const Ids results =
      ScanAlong(b, axis, {x}, RowOf(b, x, axis, 1), [&](TensorId before, const Ids& rows) {
        const TensorId product = b.Op(kMul, {before, rows[0]});
        return Ids{product, exclusive ? before : product};
      });
  return {ordered(results[1])};
}

// Each step takes the larger term out, so that none overflows and no early sum vanishes beside a
// later one. It is kept finite, since an infinity less itself would be NaN.
Ids LogCumSumExp(Builder& b, NodeReader& node) {
  using Limits = std::numeric_limits<float>;
  const TensorId x = node.Input(0);
  const int axis = node.Axis(b.Rank(x), 0);
  if (!IsReal(b.Type(x))) Refuse(InvalidFile("its input is %s", NameOf(b.Type(x))));
  const TensorId empty = RowOf(b, x, axis, -Limits::infinity());
  const Ids results = ScanAlong(b, axis, {x}, empty, [&](TensorId before, const Ids& rows) {
    const TensorId larger =
        b.Op(kMaximum, {b.Op(kMaximum, {before, rows[0]}), b.Scalar(Limits::lowest())});
    const TensorId shift = b.Op(kMinimum, {larger, b.Scalar(Limits::max())});
    const auto term = [&](TensorId power) { return b.Op(kExp, {b.Op(kSub, {power, shift})}); };
    const TensorId sum =
        b.Op(kAdd, {b.Op(kLog, {b.Op(kAdd, {term(before), term(rows[0])})}), shift});
    return Ids{sum, sum};
  });
  return {results[1]};
}

constexpr Translation kRunningTranslations[] = {
    {"CumProd", 2, &CumProd},
    {"CumSum", 2, &CumSum},
    {"LogCumSumExp", 1, &LogCumSumExp},
};

}  // namespace

std::span<const Translation> RunningTranslations() { return kRunningTranslations; }

}  // namespace rondo::onnx
