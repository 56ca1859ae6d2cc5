// No call has two arguments that draw, so that a seed gives one model under every compiler.

#include "tests/passes/random_model.h"

#include <algorithm>

#include "base/error.h"
#include "tests/passes/spellings.h"

namespace rondo::testing {

using enum OpCode;

RandomModel MakeRandomModel(int seed, FileFormat format, int batch, bool looks_back) {
  return ModelDrawer(seed, format, batch, looks_back).Draw();
}

ModelDrawer::ModelDrawer(int seed, FileFormat format, int batch, bool looks_back)
    : format_(format), looks_back_(looks_back), random_(seed), g_(random_.Next()) {
  model_.batch = OneOf({1, 1, 2, 3});
  if (batch > 0) model_.batch = batch;
  model_.steps = looks_back ? 8 : OneOf({1, 2, 3, 3, 4, 5});
  model_.dynamic_batch = OneIn(4);
  model_.dynamic_steps = OneIn(4);
}

RandomModel ModelDrawer::Draw() && {
  Value x = {kNone, OneIn(3) ? 0 : 1, Width(), model_.steps};
  x.id = OneIn(8) ? g_.Op(kGather,
                          {g_.Weights({kIntegerLimit, x.width}), Input(x.time, 0, DType::kInt32)})
                  : Input(x.time, x.width, DType::kFloat32);
  const int layers = 2 + Below(5);
  const int surely_recurrent = Below(2);
  for (int layer = 0; layer < layers; ++layer) {
    earlier_.push_back(x);
    g_.set_name(Format("layer_%d", layer));
    while (looks_back_ && x.time != kNone && x.timeline == 0 && OneIn(2)) x = LookBack(x);
    x = layer == surely_recurrent && x.time != kNone ? Recurrent(x) : Layer(x);
    if (layer + 1 < layers && OneIn(12)) Output(x);
  }
  Output(OneIn(2) ? Dense(x, Width()) : x);
  std::reverse(outputs_.begin(), outputs_.end());
  std::reverse(model_.outputs.begin(), model_.outputs.end());
  std::reverse(model_.streamed_outputs.begin(), model_.streamed_outputs.end());
  model_.graph = g_.Finish(outputs_);
  model_.graph.parameters.clear();
  model_.graph.file.format = format_;
  LowerMarkedLayers();
  for (TensorId id = 0; id < std::ssize(model_.graph.tensors); ++id) {
    if (model_.graph.tensors[id].is_constant()) model_.graph.tensors[id].name = Format("c%d", id);
  }
  return std::move(model_);
}

TensorId ModelDrawer::Weights(const Shape& shape, int inputs) {
  return g_.Weights(shape, -WeightLimit(inputs), WeightLimit(inputs));
}

// A width of 0 leaves that axis out.
TensorId ModelDrawer::Input(TimeAxis time, int width, DType type) {
  Shape shape = {model_.batch};
  int dynamic_axes = model_.dynamic_batch ? 1 << BatchAxis(time) : 0;
  if (time != kNone) {
    shape = WithAxis(shape, time, model_.steps);
    dynamic_axes |= model_.dynamic_steps ? 1 << time : 0;
  }
  if (width > 0) shape.push_back(width);
  model_.inputs.push_back(time);
  const TensorId input = g_.Input(shape, type, dynamic_axes);
  if (format_ != FileFormat::kOnnx) return input;
  std::vector<std::string>& names = g_.graph().file.inputs.back().dim_names;
  names.resize(shape.rank());
  if (model_.dynamic_batch) names[BatchAxis(time)] = "batch";
  if (model_.dynamic_steps && time != kNone) names[time] = "steps";
  return input;
}

void ModelDrawer::Output(const Value& value) {
  outputs_.push_back(value.id);
  model_.outputs.push_back(value.timeline == 0 ? value.time : kNone);
  model_.streamed_outputs.push_back(value.timeline >= 0 ? value.time : kNone);
}

ModelDrawer::Value ModelDrawer::InLayout(const Value& x, TimeAxis time) {
  if (x.time == time) return x;
  Value swapped = x.With(g_.Transpose(x.id, {1, 0, 2}));
  swapped.time = time;
  return swapped;
}

// Reshapes to the samples and steps of `like`, followed by `features`.
TensorId ModelDrawer::Regroup(TensorId id, const Value& like, const std::vector<int>& features) {
  std::vector<int> dims = {model_.dynamic_batch ? -1 : model_.batch};
  if (like.time != kNone)
    dims.insert(dims.begin() + like.time, model_.dynamic_steps ? -1 : like.steps);
  if (OneIn(3) || std::count(dims.begin(), dims.end(), -1) > 1) {
    const TensorId leading =
        g_.Op(kSlice, {g_.Op(kShape, {like.id}), g_.Ints({0}), g_.Ints({like.rank() - 1})});
    return g_.Op(kReshape, {id, g_.Op(kConcat, {leading, g_.Ints(features)})});
  }
  dims.insert(dims.end(), features.begin(), features.end());
  return g_.Reshape(id, dims);
}

ModelDrawer::Value ModelDrawer::Layer(const Value& x) {
  const int kind = Below(x.time == kNone ? 8 : 12);
  if (kind < 2) return Dense(x, Width());
  if (kind == 2) return Norm(x);
  if (kind < 5) return kind == 3 || OneIn(2) ? Pointwise(x) : Join(x);
  if (kind < 7) return kind == 5 ? Rearrangement(x) : Join(x);
  if (x.time == kNone) return model_.dynamic_steps ? Pointwise(x) : Repetition(x);
  if (kind < 9) return kind == 7 ? Convolution(x) : Reduction(x);
  return kind == 9 ? Rearrangement(x) : Recurrent(x);
}

ModelDrawer::Value ModelDrawer::Dense(const Value& x, int width) {
  const bool as_product = OneIn(3);
  const TensorId weights =
      Weights(as_product ? Shape{x.width, width} : Shape{width, x.width}, x.width);
  const TensorId bias = BiasOrNone(width);
  const bool adds = bias != kNone && (as_product || OneIn(3));
  const auto apply = [&](TensorId id) {
    id = as_product ? g_.Op(kMatMul, {id, weights})
                    : g_.Op(kDense, {id, weights, adds ? kNone : bias});
    return adds ? g_.Op(kAdd, {id, bias}) : id;
  };
  const int form = Below(5);
  if (form == 0) return x.With(Regroup(apply(g_.Reshape(x.id, {-1, x.width})), x, {width}), width);
  if (form > 1 || x.time == kNone || model_.dynamic_steps) return x.With(apply(x.id), width);
  std::vector<TensorId> rows = g_.Ops(kUnpack, {x.id}, x.steps, AxisAttributes{x.time});
  model_.keeps_parameters &= bias != kNone;  // Or a later ADD may be its bias, once it is fused.
  for (TensorId& row : rows) row = apply(row);
  return x.With(g_.Op(kPack, rows, AxisAttributes{x.time}), width);
}

// Over time, as an image of one row or one column.
ModelDrawer::Value ModelDrawer::Convolution(const Value& x) {
  Value y = InLayout(x, 1);
  const OpCode op = OneOf({kConv, kConv, kDepthwiseConv, kTransposeConv, kAveragePool, kMaxPool});
  const bool pools = op == kAveragePool || op == kMaxPool;
  const int along = Below(2);
  const int size = 1 + Below(3);
  WindowAttributes window{.padding = Padding::kSame};
  window.size[along] = pools ? size : 1;
  if (op != kTransposeConv && OneIn(4)) {
    window.stride[along] = 2;
    y.steps = (y.steps + 1) / 2;
    y.timeline = x.timeline < 0 ? -++timelines_ : ++timelines_;
  } else if (op != kTransposeConv && !pools && OneIn(3)) {
    window.dilation[along] = 2;
  }
  model_.causal &= size == 1 && y.timeline == x.timeline;
  if (op == kTransposeConv && format_ == FileFormat::kOnnx) {
    window.padding = Padding::kExplicit;
    window.pad_after[along] = size - 1;
  } else if (op != kTransposeConv && !pools && OneIn(2)) {
    window.padding = Padding::kValid;
    y.id = g_.Op(kPad, {y.id, g_.Constant(MakeConstant<int>(
                                  {3, 2}, {0, 0, (size - 1) * window.dilation[along], 0, 0, 0}))});
  }
  std::vector<TensorId> inputs = {g_.ExpandDims(y.id, 2 - along)};
  if (!pools) {
    y.width = op == kDepthwiseConv ? x.width * (1 + Below(2)) : Width();
    Shape filter = op == kDepthwiseConv ? Shape{1, 1, 1, y.width} : Shape{y.width, 1, 1, x.width};
    filter[1 + along] = size;
    inputs.push_back(Weights(filter, op == kDepthwiseConv ? size : size * x.width));
    inputs.push_back(BiasOrNone(y.width));
  }
  if (op == kTransposeConv && format_ != FileFormat::kOnnx) {
    model_.causal = false;  // The shape pins the steps.
    const TensorId image = g_.Op(kSlice, {g_.Op(kShape, {inputs[0]}), g_.Ints({0}), g_.Ints({3})});
    inputs.push_back(g_.Op(kConcat, {image, g_.Ints({y.width})}));
  }
  return y.With(g_.Squeeze(g_.Op(op, inputs, window), 2 - along));
}

ModelDrawer::Value ModelDrawer::Norm(const Value& x) {
  const bool over_time = x.time != kNone && OneIn(3);
  // The norm of one value is a constant, and leaves no gradient to check.
  if ((over_time ? x.steps : x.width) == 1) return Pointwise(x);
  model_.causal &= !over_time;
  const Value y = over_time ? InLayout(x, 1) : x;
  // A small epsilon would magnify the rounding of two values that are nearly equal.
  constexpr float kEpsilon = 0.05F;
  const TensorId scale = OneIn(4) ? kNone : g_.Weights({x.width}, 0.5, 1.5);
  const TensorId shift = BiasOrNone(x.width);
  if (OneIn(2)) {
    return y.With(g_.Op(over_time ? kInstanceNorm : kLayerNorm, {y.id, scale, shift},
                        NormAttributes{.epsilon = kEpsilon}));
  }
  model_.keeps_parameters &= x.width > 1;  // Until it is fused, one number passes for an epsilon.
  model_.norms_fuse &= !joined_ && !repeated_;
  const auto mean = [&](TensorId id) {
    return g_.Op(kMean, {id, g_.Ints({over_time ? 1 : -1})}, ReduceAttributes{true});
  };
  const TensorId centre = mean(y.id);
  const TensorId variance = mean(g_.Op(kSquaredDifference, {y.id, centre}));
  TensorId factor = g_.Op(kRsqrt, {g_.Op(kAdd, {variance, g_.Float(kEpsilon)})});
  if (scale != kNone) factor = g_.Op(kMul, {factor, scale});
  if (shift != kNone && OneIn(2)) {
    const TensorId offset = g_.Op(kSub, {shift, g_.Op(kMul, {centre, factor})});
    return y.With(g_.Op(kAdd, {g_.Op(kMul, {y.id, factor}), offset}));
  }
  const TensorId scaled = g_.Op(kMul, {g_.Op(kSub, {y.id, centre}), factor});
  return y.With(shift == kNone ? scaled : g_.Op(kAdd, {scaled, shift}));
}

ModelDrawer::Value ModelDrawer::Pointwise(const Value& x) {
  const OpCode op = OneOf({kTanh, kLogistic, kRelu, kElu, kGelu, kHardSwish, kSoftplus, kSoftmax,
                           kLogSoftmax, kNeg, kAdd, kSub, kMul, kDiv, kPrelu});
  if (op != kAdd && op != kSub && op != kMul && op != kDiv && op != kPrelu)
    return x.With(g_.Op(op, {x.id}));
  return x.With(g_.Op(op, {x.id, g_.Weights(OneIn(3) ? Shape{} : Shape{x.width}, 0.5, 1.5)}));
}

ModelDrawer::Value ModelDrawer::Rearrangement(const Value& x) {
  const int last = x.rank() - 1;
  const int half = x.width / 2;
  switch (Below(x.time == kNone ? 5 : 8)) {
    case 0:
      return x.With(g_.Op(kReverse, {x.id, g_.Ints({last})}));
    case 1: {
      std::vector<int> begin(x.rank(), 0);
      begin[last] = half;
      model_.all_are_read &= !joined_;
      const TensorId size = g_.Ints(std::vector(x.rank(), -1));
      return x.With(g_.Op(kSlice, {x.id, g_.Ints(begin), size}), x.width - half);
    }
    case 2: {
      if (half == 0) return x;
      std::vector<TensorId> parts =
          g_.Ops(kSplit, {x.id, g_.Ints({half, x.width - half})}, 2, AxisAttributes{-1});
      if (OneIn(2)) std::swap(parts[0], parts[1]);
      return x.With(g_.Op(kConcat, parts, AxisAttributes{last}));
    }
    case 3: {
      const int groups = x.width % 3 == 0 ? 3 : x.width % 2 == 0 ? 2 : 1;
      const TensorId grouped = Regroup(x.id, x, {groups, x.width / groups});
      const std::vector<int> order = last == 1 ? std::vector{0, 2, 1} : std::vector{0, 1, 3, 2};
      return x.With(Regroup(g_.Transpose(grouped, order), x, {x.width}));
    }
    case 4: {
      model_.all_are_read &= !joined_;
      repeated_ = true;
      std::vector<int> picks(Width());
      for (int& pick : picks) pick = Below(x.width);
      return x.With(g_.Op(kGather, {x.id, g_.Ints(picks)}, GatherAttributes{last}),
                    static_cast<int>(picks.size()));
    }
    case 5:
      model_.causal = false;
      return x.With(g_.Op(kReverse, {x.id, g_.Ints({x.time})}));
    default:
      return InLayout(x, 1 - x.time);
  }
}

ModelDrawer::Value ModelDrawer::Concatenation(const Value& x, const Value& other) {
  joined_ = true;
  return x.With(g_.Op(kConcat, {x.id, other.id}, AxisAttributes{-1}), x.width + other.width);
}

// With an earlier value: a residual, a gate, a concatenation, or one vector for all steps.
ModelDrawer::Value ModelDrawer::Join(const Value& x) {
  Value other = earlier_[Below(static_cast<int>(earlier_.size()))];
  if (other.time != kNone && (x.time == kNone || other.timeline != x.timeline)) other = x;
  if (other.time != kNone) other = InLayout(other, x.time);
  if (other.time == x.time && other.id != x.id && OneIn(3)) return Concatenation(x, other);
  if (other.width != x.width || other.id == x.id) other = Dense(other, x.width);
  if (other.time != x.time) {
    model_.causal = false;
    other.id = g_.ExpandDims(other.id, x.time);
  }
  return x.With(g_.Op(OneOf({kAdd, kAdd, kSub, kMul}), {x.id, other.id}));
}

// Takes the steps away.
ModelDrawer::Value ModelDrawer::Reduction(const Value& x) {
  Value y = {kNone, kNone, x.width};
  const int kind = Below(7);
  model_.all_are_read &= kind > 2 || (kind < 2 && model_.causal);
  model_.causal &= kind < 2;
  if (kind == 0 && format_ == FileFormat::kOnnx)
    return y.With(g_.Op(kGather, {x.id, g_.Int(-1)}, GatherAttributes{x.time}));
  if (kind < 3) {
    std::vector<int> begin(3, 0);
    begin[x.time] = kind < 2 ? -1 : 0;
    const int others = 7 & ~(1 << x.time);
    return y.With(g_.Op(kStridedSlice,
                        {x.id, g_.Ints(begin), g_.Ints({0, 0, 0}), g_.Ints({1, 1, 1})},
                        StridedSliceAttributes{others, others, 0, 0, 1 << x.time}));
  }
  if (kind == 3 && !model_.dynamic_steps) {
    y.width *= x.steps;
    return Dense(y.With(g_.Reshape(InLayout(x, 1).id, {-1, y.width})), Width());
  }
  if (kind == 4) {
    const Value rows = InLayout(x, 1);
    const TensorId attention = g_.Op(kSoftmax, {g_.Transpose(Dense(rows, 1).id, {0, 2, 1})});
    return y.With(g_.Squeeze(g_.Op(kMatMul, {attention, rows.id}), 1));
  }
  return y.With(g_.Op(OneOf({kMean, kSum, kReduceMax}), {x.id, g_.Ints({x.time})}));
}

ModelDrawer::Value ModelDrawer::Repetition(const Value& x) {
  model_.decodes = true;
  model_.causal = false;
  repeated_ = true;
  const Value y = {kNone, 1, x.width, 2 + Below(2), -++timelines_};
  return y.With(g_.Op(kTile, {g_.ExpandDims(x.id, 1), g_.Ints({1, y.steps, 1})}));
}

std::string Listing(const Graph& graph) {
  const auto list = [&](const std::vector<TensorId>& ids) {
    std::string text;
    for (const TensorId id : ids) {
      text += id == kNone ? " -" : Format(" %%%d", id);
      if (id == kNone) continue;
      const Tensor& tensor = graph.tensors[id];
      if (tensor.is_constant() && IsIndex(tensor.type)) {
        for (const std::int64_t value : IntsOf(tensor))
          text += Format(":%d", static_cast<int>(value));
      } else if (tensor.shape.rank() > 0) {
        text += tensor.shape.ToString() + (tensor.is_constant() ? "c" : "");
      }
    }
    return text;
  };
  std::string text;
  for (const Block& block : graph.blocks) {
    text += "block" + list(block.inputs) + " ->" + list(block.outputs) + "\n";
    for (const Node& node : block.nodes)
      text +=
          Format("  %s", NameOf(node.op)) + list(node.inputs) + " ->" + list(node.outputs) + "\n";
  }
  for (const std::string& note : graph.notes) text += note + "\n";
  return text;
}

}  // namespace rondo::testing
