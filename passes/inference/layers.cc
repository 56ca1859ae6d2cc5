// Gives convolutions and dense layers the work of their neighbours.

#include <algorithm>
#include <cmath>

#include "ops/common/window.h"
#include "ops/traits.h"
#include "passes/inference/arranger.h"

namespace rondo::inference {
namespace {

using enum OpCode;

enum : int { kX, kWeights, kBias };

bool IsFloatConstant(const Arranger& editor, TensorId id) {
  return editor.tensor(id).is_constant() && editor.tensor(id).type == DType::kFloat32;
}

// The constant's value for each channel of a layer's output, if it broadcasts against that view of
// the output without varying along anything else. Otherwise empty.
std::vector<float> PerChannel(const Tensor& constant, const View& view, int channels) {
  const std::span<const float> values = constant.values<float>();
  if (values.size() == 1) return std::vector<float>(channels, values[0]);
  for (int back = 1; back <= constant.shape.rank(); ++back) {
    const int axis = view.shape.rank() - back;
    if (constant.shape[constant.shape.rank() - back] == channels &&
        std::ssize(values) == channels && view.strides[axis] == 1) {
      return {values.begin(), values.end()};
    }
  }
  return {};
}

// These two change a layer's constants so that each channel of its result is scaled or shifted.
Status Scale(Arranger& editor, Node& layer, const std::vector<float>& factors) {
  const int channels = static_cast<int>(factors.size());
  Shape shape = {channels};
  while (layer.op != kDepthwiseConv && shape.rank() < editor.shape(layer.inputs[kWeights]).rank()) {
    shape.push_back(1);
  }
  RONDO_ASSIGN(layer.inputs[kWeights],
               editor.Compute(kMul, {layer.inputs[kWeights], editor.Floats(shape, factors)}));
  if (layer.input(kBias) == kNone) return {};
  RONDO_ASSIGN(const TensorId bias, editor.InShape(layer.inputs[kBias], {channels}));
  RONDO_ASSIGN(layer.inputs[kBias],
               editor.Compute(kMul, {bias, editor.Floats({channels}, factors)}));
  return {};
}

void Shift(Arranger& editor, Node& layer, std::vector<float> terms) {
  if (layer.input(kBias) == kNone) {
    layer.inputs.resize(std::max<std::size_t>(layer.inputs.size(), kBias + 1));
  } else {
    const std::span<const float> bias = editor.tensor(layer.inputs[kBias]).values<float>();
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] += bias[i];
  }
  layer.inputs[kBias] = editor.Floats({static_cast<int>(terms.size())}, terms);
}

// An int8 filter keeps its scales, along what is now the axis of the convolution's outputs.
Status RearrangeFilter(Arranger& editor, Node& conv, OpCode op, const std::vector<int>& axes) {
  const auto codes = editor.tensor(conv.inputs[kWeights]).quantization;
  RONDO_ASSIGN(conv.inputs[kWeights],
               editor.Compute(op, {conv.inputs[kWeights], editor.Ints(axes)}));
  if (codes == nullptr) return {};
  auto moved = std::make_shared<Quantization>(*codes);
  moved->axis = conv.op == kDepthwiseConv ? 3 : 0;
  editor.graph().tensors[conv.inputs[kWeights]].quantization = std::move(moved);
  return {};
}

// With stride 1, spreading each input over a window is collecting through the mirrored filter.
Result<bool> Untranspose(Arranger& editor, Node& conv, WindowAttributes& window) {
  if (conv.op != kTransposeConv || window.stride != std::array{1, 1}) return false;
  const Shape filter = editor.shape(conv.inputs[kWeights]);
  const Shape x = editor.shape(conv.inputs[kX]);
  const Shape y = editor.shape(conv.outputs[0]);
  for (int i = 0; i < 2; ++i) {
    const int reach = (filter[i + 1] - 1) * window.dilation[i];
    window.pad_after[i] = y[i + 1] - x[i + 1] + window.pad_before[i];
    window.pad_before[i] = reach - window.pad_before[i];
  }
  conv.op = kConv;
  conv.inputs.resize(kBias + 1, kNone);
  RONDO_TRY(RearrangeFilter(editor, conv, kReverse, {1, 2}));
  return true;
}

Result<bool> MakeDepthwise(Arranger& editor, Node& conv) {
  const Shape filter = editor.shape(conv.inputs[kWeights]);
  if (conv.op != kConv || filter[3] != 1 || filter[0] != editor.shape(conv.inputs[kX])[3])
    return false;
  conv.op = kDepthwiseConv;
  RONDO_TRY(RearrangeFilter(editor, conv, kTranspose, {3, 1, 2, 0}));
  return true;
}

bool PadsWithZeros(const Arranger& editor, const Node& node) {
  if (node.op != kPad || node.attributes.as<PadAttributes>().mode != PadMode::kConstant)
    return false;
  const TensorId value = node.input(2);
  return value == kNone ||
         (IsFloatConstant(editor, value) && editor.tensor(value).values<float>()[0] == 0);
}

Result<bool> AbsorbPad(Arranger& editor, Node& conv, WindowAttributes& window) {
  const Arrangement padded = editor.ArrangementOf(conv.inputs[kX]);
  const std::optional<Node> pad = editor.PlainWriter(padded.base);
  if (conv.op == kTransposeConv || padded.shared || !pad || !PadsWithZeros(editor, *pad))
    return false;
  const std::vector<std::int64_t> amounts = IntsOf(editor.tensor(pad->inputs[1]));
  if (std::any_of(amounts.begin(), amounts.end(), [](std::int64_t amount) { return amount < 0; })) {
    return false;
  }
  const Shape before = editor.shape(pad->inputs[0]);
  const Shape after = editor.shape(padded.base);
  const Shape after_strides = StridesOf(after);
  // Each axis that the convolution sees must be an axis of the padded tensor.
  View view = padded.view;
  WindowAttributes wider = window;
  for (int axis = 0; axis < 4; ++axis) {
    if (view.shape[axis] == 1) continue;
    int source = 0;
    while (source < after.rank() &&
           (after[source] != view.shape[axis] || after_strides[source] != view.strides[axis])) {
      ++source;
    }
    if (source == after.rank()) return false;
    if (axis == 1 || axis == 2) {
      wider.pad_before[axis - 1] += static_cast<int>(amounts[2 * source]);
      wider.pad_after[axis - 1] += static_cast<int>(amounts[2 * source + 1]);
    } else if (before[source] != after[source]) {
      return false;
    }
    view.shape[axis] = before[source];
    view.strides[axis] = StridesOf(before)[source];
  }
  window = wider;
  RONDO_ASSIGN(conv.inputs[kX], editor.Materialize(editor.ArrangementOf(pad->inputs[0], view)));
  return true;
}

}  // namespace

Result<bool> FoldIntoLayer(Arranger& editor, const Node& node) {
  const bool commutes = node.op == kAdd || node.op == kMul;
  if (!commutes && node.op != kSub && node.op != kDiv) return false;
  const int side = commutes && editor.tensor(node.inputs[0]).is_constant() ? 1 : 0;
  const TensorId constant = node.inputs[1 - side];
  Arrangement arranged = editor.ArrangementOf(node.inputs[side]);
  std::optional<Node> layer = editor.PlainWriter(arranged.base);
  if (!IsFloatConstant(editor, constant) || arranged.shared ||
      arranged.view.shape != editor.shape(node.outputs[0]) || !layer ||
      (layer->op != kDense && !IsConvolution(layer->op)) ||
      !IsFloatConstant(editor, layer->inputs[kWeights]) ||
      (layer->input(kBias) != kNone && !IsFloatConstant(editor, layer->inputs[kBias]))) {
    return false;
  }
  std::vector<float> values =
      PerChannel(editor.tensor(constant), arranged.view, editor.shape(arranged.base).back());
  for (float& value : values)
    value = node.op == kSub ? -value : node.op == kDiv ? 1 / value : value;
  // An infinite factor would meet zeros and both signs inside the sum.
  if (values.empty() ||
      !std::all_of(values.begin(), values.end(), [](float v) { return std::isfinite(v); })) {
    return false;
  }
  if (node.op == kMul || node.op == kDiv) {
    RONDO_TRY(Scale(editor, *layer, values));
  } else {
    Shift(editor, *layer, values);
  }
  RONDO_ASSIGN(arranged.base, editor.Compute(layer->op, layer->inputs, layer->attributes));
  RONDO_ASSIGN(const TensorId result, editor.Materialize(arranged));
  return editor.Yield(node, result);
}

Result<bool> SimplifyConvolution(Arranger& editor, const Node& node) {
  if (!IsConvolution(node.op)) return false;
  auto window = node.attributes.as<WindowAttributes>();
  if (window.ceil_mode) return false;
  const Shape filter = editor.shape(node.inputs[kWeights]);
  RONDO_ASSIGN(const Window settled, SlidingWindowOf(editor.ViewOf(node), {filter[1], filter[2]}));
  window.padding = Padding::kExplicit;
  window.pad_before = {settled.height.pad_before, settled.width.pad_before};
  window.pad_after = {settled.height.pad_after, settled.width.pad_after};
  Node conv = node;
  // Rearranging weights is free if they are constant, and is done once a step if they train.
  const bool stored = editor.tensor(node.inputs[kWeights]).storage != Storage::kComputed;
  RONDO_ASSIGN(const bool untransposed, stored ? Untranspose(editor, conv, window) : false);
  RONDO_ASSIGN(const bool made_depthwise, stored ? MakeDepthwise(editor, conv) : false);
  RONDO_ASSIGN(const bool absorbed, AbsorbPad(editor, conv, window));
  if (!untransposed && !made_depthwise && !absorbed) return false;
  RONDO_ASSIGN(const TensorId result, editor.Compute(conv.op, conv.inputs, window));
  return editor.Yield(node, result);
}

}  // namespace rondo::inference
