// Products, convolutions, pools, reductions and normalisations.

#include <algorithm>

#include "loaders/onnx/node_writer.h"
#include "loaders/onnx/write_quantized.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

Value Dense(NodeWriter& w, const Node& node) {
  Value x = w.Get(node.inputs[0]);
  const Value weights = w.Get(node.inputs[1]);
  const Value bias = w.Get(node.input(2));
  const bool keep_dims = node.attributes.as<DenseAttributes>().keep_dims;
  const bool matrix = w.tensor(node.inputs[0]).shape.rank() == 2;
  if (!keep_dims)
    x = w.Op("Reshape", {x, NodeWriter::Longs({-1, w.tensor(node.inputs[1]).shape[1]})});
  Value y = IntegerMatMul(w, x, weights);
  if (y.absent()) {
    if (matrix || !keep_dims) return w.Op("Gemm", {x, weights, bias}, {IntAttribute("transB", 1)});
    y = w.Op("MatMul", {x, w.Rearrange(weights, 2, {1, 0})});
  }
  return bias.absent() ? y : w.Op("Add", {y, bias});
}

Value MatMul(NodeWriter& w, const Node& node) {
  const auto operand = [&](int index, bool transposed) {
    const Value x = w.Get(node.inputs[index]);
    const int rank = w.tensor(node.inputs[index]).shape.rank();
    return transposed ? w.Rearrange(x, rank, MoveAxis(rank, rank - 1, rank - 2)) : x;
  };
  const auto [transpose_a, transpose_b] = node.attributes.as<MatMulAttributes>();
  return w.Op("MatMul", {operand(0, transpose_a), operand(1, transpose_b)});
}

Value CumSum(NodeWriter& w, const Node& node) {
  const auto [exclusive, reverse] = node.attributes.as<CumSumAttributes>();
  return w.Op(
      "CumSum", {w.Get(node.inputs[0]), w.Get(node.inputs[1])},
      {IntAttribute("exclusive", exclusive ? 1 : 0), IntAttribute("reverse", reverse ? 1 : 0)});
}

// ONNX's [C,kh,kw,out/groups], before its channels are put first.
Value TransposedFilter(NodeWriter& w, const Value& filter, const Shape& shape, int groups) {
  if (groups == 1) return w.Rearrange(filter, 4, {3, 1, 2, 0});
  const int out = shape[0] / groups;
  const Value grouped = w.Reshape(filter, {groups, out, shape[1], shape[2], shape[3]});
  return w.Reshape(w.Rearrange(grouped, 5, {0, 4, 2, 3, 1}),
                   {groups * shape[3], shape[1], shape[2], out});
}

// Convolutions and pools. One over a height that was only made for it is written as 1-D.
Value Window(NodeWriter& w, const Node& node) {
  WindowAttributes window = node.attributes.as<WindowAttributes>();
  const bool pools = node.op == kAveragePool || node.op == kMaxPool;
  const Value x = w.Get(node.inputs[0]);
  const Shape filter_shape = pools ? Shape() : w.tensor(node.inputs[1]).shape;
  if (!pools) window.size = {filter_shape[1], filter_shape[2]};
  if (window.padding != Padding::kExplicit) window.pad_before = window.pad_after = {};
  const bool flat = x.map && (*x.map)[1] == kNewAxis && window.size[0] == 1 &&
                    window.stride[0] == 1 && window.pad_before[0] == 0 && window.pad_after[0] == 0;
  const AxisMap channels_first = flat ? AxisMap{0, 3, 2} : AxisMap{0, 3, 1, 2};
  const auto listed = [&](const std::array<int, 2>& pair) {
    return flat ? Int64s{pair[1]} : Int64s{pair[0], pair[1]};
  };

  Values inputs = {w.Rearrange(x, 4, channels_first)};
  std::vector<Attribute> attributes = {IntsAttribute("kernel_shape", listed(window.size))};
  const auto add_unless = [&](const char* name, const Int64s& values, std::int64_t usual) {
    if (std::count(values.begin(), values.end(), usual) == std::ssize(values)) return;
    attributes.push_back(IntsAttribute(name, values));
  };
  if (!pools) {
    const int channels = w.tensor(node.inputs[0]).shape[3];
    const int groups = node.op == kDepthwiseConv ? channels : channels / filter_shape[3];
    Value filter = w.Get(node.inputs[1]);
    if (node.op == kDepthwiseConv) filter = w.Rearrange(filter, 4, {3, 1, 2, 0});
    if (node.op == kTransposeConv) filter = TransposedFilter(w, filter, filter_shape, groups);
    inputs.push_back(w.Rearrange(filter, 4, channels_first));
    inputs.push_back(w.Get(node.input(2)));
    if (groups > 1) attributes.push_back(IntAttribute("group", groups));
  }
  if (node.op == kTransposeConv) {
    if (window.padding != Padding::kExplicit) return {};
    std::array<int, 2> extra = {};
    for (int i = 0; i < 2; ++i) {
      extra[i] = std::max(-window.pad_after[i], 0);
      window.pad_after[i] += extra[i];
    }
    add_unless("output_padding", listed(extra), 0);
  }
  const auto [top, left] = window.pad_before;
  const auto [bottom, right] = window.pad_after;
  add_unless("pads", flat ? Int64s{left, right} : Int64s{top, left, bottom, right}, 0);
  add_unless("strides", listed(window.stride), 1);
  add_unless("dilations", listed(window.dilation), 1);
  if (window.padding == Padding::kSame || window.padding == Padding::kSameLower) {
    const char* mode = window.padding == Padding::kSame ? "SAME_UPPER" : "SAME_LOWER";
    attributes.push_back(StringAttribute("auto_pad", mode));
  }
  if (window.ceil_mode) attributes.push_back(IntAttribute("ceil_mode", 1));
  if (window.count_padding) attributes.push_back(IntAttribute("count_include_pad", 1));

  const char* op_type = node.op == kAveragePool     ? "AveragePool"
                        : node.op == kMaxPool       ? "MaxPool"
                        : node.op == kTransposeConv ? "ConvTranspose"
                                                    : "Conv";
  const bool may_be_integer = (node.op == kConv || node.op == kDepthwiseConv) && inputs[2].absent();
  Value y = may_be_integer ? IntegerConv(w, inputs[0], inputs[1], attributes) : Value();
  if (y.absent()) y = w.Op(op_type, inputs, std::move(attributes));
  y.from_window = true;
  return flat ? w.Rearrange(y, 3, {0, kNewAxis, 2, 1}) : w.Rearrange(y, 4, {0, 2, 3, 1});
}

Value Reduce(NodeWriter& w, const char* op_type, const Value& x, const Int64s& axes,
             bool keep_dims) {
  if (axes.empty()) return x;
  const Attribute keep = IntAttribute("keepdims", keep_dims ? 1 : 0);
  if (w.opset() >= 18 || op_type == std::string_view("ReduceSum")) {
    return w.Op(op_type, {x, NodeWriter::Longs(axes)}, {keep});
  }
  return w.Op(op_type, {x}, {IntsAttribute("axes", axes), keep});
}

Value Reduce(NodeWriter& w, const char* op_type, const Node& node) {
  return Reduce(w, op_type, w.Get(node.inputs[0]), w.ConstantInts(node.inputs[1]),
                node.attributes.as<ReduceAttributes>().keep_dims);
}

Value Arg(NodeWriter& w, const char* op_type, const Node& node) {
  const auto [axis, type] = node.attributes.as<ArgAttributes>();
  const Value y = w.Op(op_type, {w.Get(node.inputs[0])},
                       {IntAttribute("axis", axis), IntAttribute("keepdims", 0)});
  return type == DType::kInt64 ? y : w.Cast(y, type);
}

Values TopK(NodeWriter& w, const Node& node) {
  const Value k =
      w.Rearrange(w.GetLongs(node.inputs[1]), w.tensor(node.inputs[1]).shape.rank(), {kNewAxis});
  const Values top = w.Ops("TopK", {w.Get(node.inputs[0]), k}, {true, true});
  // The reader widens our int32 indices at once, and ONNX's are int64 already.
  const Node* next = w.SoleReader(node.output(1));
  return {top[0], next != nullptr && next->op == kCast ? top[1] : w.Cast(top[1], DType::kInt32)};
}

Value Softmax(NodeWriter& w, const Node& node) {
  const float beta = node.attributes.as<SoftmaxAttributes>().beta;
  const Value x = w.Get(node.inputs[0]);
  return w.Op("Softmax", {beta == 1 ? x : w.Op("Mul", {x, NodeWriter::Float(beta)})});
}

// (x - mean) / (sqrt(variance) + epsilon), over the axes from `first` on.
Value Standardize(NodeWriter& w, const Value& x, int first, int rank, float epsilon) {
  Int64s axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  const Value centred = w.Op("Sub", {x, Reduce(w, "ReduceMean", x, axes, true)});
  const Value squares = w.Op("Pow", {centred, NodeWriter::Float(2)});
  const Value deviation = w.Op("Sqrt", {Reduce(w, "ReduceMean", squares, axes, true)});
  return w.Op("Div", {centred, w.Op("Add", {deviation, NodeWriter::Float(epsilon)})});
}

// INSTANCE_NORM and LAYER_NORM. What ONNX requires and the node lacks is computed, not stored, so
// that it does not come back as a parameter.
Value Norm(NodeWriter& w, const Node& node) {
  const auto norm = node.attributes.as<NormAttributes>();
  const Shape& shape = w.tensor(node.inputs[0]).shape;
  const int rank = shape.rank();
  const int axis = Require(ResolveAxis(norm.axis, rank));
  const bool instance = node.op == kInstanceNorm;
  const Value x =
      w.Rearrange(w.Get(node.inputs[0]), rank, MoveAxis(rank, axis, instance ? 1 : axis));
  const int first = instance ? 1 : axis;
  const int last = instance ? 2 : rank;
  Shape dims;
  for (int i = axis; i < axis + last - first; ++i) dims.push_back(shape[i]);
  const auto all_dims = [&] {
    return w.Op("Shape", {x}, {IntAttribute("start", first), IntAttribute("end", last)});
  };
  const auto operand = [&](int index) {
    const TensorId id = node.input(index);
    if (id == kNone || w.tensor(id).shape == dims) return w.Get(id);
    if (w.tensor(id).shape.size() == dims.size()) return w.Reshape(w.Get(id), dims);
    return w.Op("Expand", {w.Get(id), all_dims()});
  };
  Value scale = operand(1);
  Value shift = operand(2);

  Value y;
  if (norm.epsilon_outside_root) {
    const auto align = [&](const Value& values) {
      return instance ? w.Rearrange(values, 1, AlongAxis(rank, 1)) : values;
    };
    y = Standardize(w, x, instance ? 2 : axis, rank, norm.epsilon);
    if (!scale.absent()) y = w.Op("Mul", {y, align(scale)});
    if (!shift.absent()) y = w.Op("Add", {y, align(shift)});
  } else {
    if (scale.absent()) scale = w.Fill(all_dims(), MakeConstant<float>({}, {1}));
    if (shift.absent() && instance) shift = w.Fill(all_dims(), MakeConstant<float>({}, {0}));
    std::vector<Attribute> attributes = {FloatAttribute("epsilon", norm.epsilon)};
    if (!instance) attributes.push_back(IntAttribute("axis", axis));
    y = w.Op(instance ? "InstanceNormalization" : "LayerNormalization", {x, scale, shift},
             attributes);
  }
  return w.Rearrange(y, rank, MoveAxis(rank, instance ? 1 : axis, axis));
}

// Absent if ONNX cannot say it.
Value Layer(NodeWriter& w, const Node& node) {
  switch (node.op) {
    case kArgMax:
      return Arg(w, "ArgMax", node);
    case kArgMin:
      return Arg(w, "ArgMin", node);
    case kAveragePool:
    case kConv:
    case kDepthwiseConv:
    case kMaxPool:
    case kTransposeConv:
      return Window(w, node);
    case kCumSum:
      return CumSum(w, node);
    case kDense:
      return Dense(w, node);
    case kInstanceNorm:
    case kLayerNorm:
      return Norm(w, node);
    case kLogSoftmax:
      return w.Op("LogSoftmax", {w.Get(node.inputs[0])});
    case kMatMul:
      return MatMul(w, node);
    case kMean:
      return Reduce(w, "ReduceMean", node);
    case kReduceAll:
    case kReduceMin:
      return Reduce(w, "ReduceMin", node);
    case kReduceAny:
    case kReduceMax:
      return Reduce(w, "ReduceMax", node);
    case kReduceProd:
      return Reduce(w, "ReduceProd", node);
    case kSoftmax:
      return Softmax(w, node);
    case kSum:
      return Reduce(w, "ReduceSum", node);
    default:
      return {};
  }
}

}  // namespace

Values WriteLayer(NodeWriter& w, const Node& node) {
  if (node.op == kTopK) return TopK(w, node);
  const Value y = Layer(w, node);
  return y.absent() ? Values() : Values{y};
}

}  // namespace rondo::onnx
