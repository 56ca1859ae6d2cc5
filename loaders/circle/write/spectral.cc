// DFT and COMPLEX_ABS as TFLite's operators on complex64.

#include <bit>

#include "loaders/circle/write/model.h"
#include "ops/movement/view.h"

namespace rondo::circle {

// Emits the spectrum, and leaves `op` to pack its two parts. Those go again if only their
// magnitudes are wanted. LiteRT has just the one-sided forward transform, of a power of two, and
// miscomputes that of length 1.
bool SubgraphWriter::ToRfft(const Node& node, FileOperator& op) {
  const auto form = node.attributes.as<DftAttributes>();
  const TensorId given = node.input(1);
  if (!form.onesided || form.inverse || given == kNone || !tensor(given).is_constant())
    return false;
  const auto length = static_cast<int>(IntsOf(tensor(given))[0]);
  if (length < 2 || !std::has_single_bit(static_cast<unsigned>(length))) return false;

  const Tensor x = tensor(node.inputs[0]);
  const int last = x.shape.rank() - 2;
  const int outer = x.dynamic_axes & ((1 << last) - 1);
  const int own = x.is_dynamic(last) ? 1 << last : 0;
  const Shape signals = WithoutAxis(x.shape, last + 1);
  const Shape bins = WithoutAxis(tensor(node.outputs[0]).shape, last + 1);
  const auto emit = [&](FileOperator step, const Shape& shape, int dynamic_axes) {
    step.outputs = {AddLike(node.outputs[0], shape, dynamic_axes)};
    Emit(step);
    return step.outputs[0];
  };
  const TensorId flat =
      emit({.code = Code::kSqueeze, .inputs = {node.inputs[0]}, .squeezed_axes = {last + 1}},
           signals, outer | own);
  const TensorId rows =
      emit({Code::kExpandDims, {flat, Int(last)}}, WithAxis(signals, last, 1), outer | own << 1);
  const TensorId spectra =
      emit({Code::kRfft2d, {rows, Ints({1, length})}}, WithAxis(bins, last, 1), outer);
  const TensorId spectrum =
      emit({.code = Code::kSqueeze, .inputs = {spectra}, .squeezed_axes = {last}}, bins, outer);
  shared_.model.complex.insert(shared_.model.complex.end(), {spectra, spectrum});
  spectra_[node.outputs[0]] = spectrum;
  op = {
      Code::kPack,
      {emit({Code::kReal, {spectrum}}, bins, outer), emit({Code::kImag, {spectrum}}, bins, outer)},
      op.outputs,
      {.attributes = AxisAttributes{last + 1}, .count = 2}};
  return true;
}

// The builtin if the numbers are a spectrum, at most reshaped. TFLite has no other way to make
// complex ones.
void SubgraphWriter::ToComplexAbs(const Node& node, FileOperator& op) {
  TensorId source = node.inputs[0];
  const Tensor y = tensor(node.outputs[0]);
  for (const Node* view = shared_.links.writer(source); view != nullptr && OnlyReshapes(view->op);
       view = shared_.links.writer(source)) {
    source = view->inputs[0];
  }
  const auto spectrum = spectra_.find(source);
  if (spectrum == spectra_.end()) {
    const TensorId squares = Compute(Code::kSquare, {node.inputs[0]}, node.inputs[0]);
    op = {Code::kSqrt, {Compute(Code::kSum, {squares, Ints({-1})}, node.outputs[0])}, op.outputs};
  } else if (tensor(spectrum->second).shape == y.shape && source == node.inputs[0]) {
    op.inputs = {spectrum->second};
  } else {
    std::vector<int> dims;
    for (int axis = 0; axis < y.shape.rank(); ++axis)
      dims.push_back(y.is_dynamic(axis) ? -1 : y.shape[axis]);
    TensorId shape = Ints(dims);
    if (std::popcount(y.dynamic_axes) > 1)
      shape = Compute(Code::kSlice, {ShapeOf(node.inputs[0]), Ints({0}), Ints({y.shape.rank()})},
                      shape);
    op = {Code::kReshape,
          {Compute(Code::kComplexAbs, {spectrum->second}, spectrum->second), shape},
          op.outputs};
  }
}

}  // namespace rondo::circle
