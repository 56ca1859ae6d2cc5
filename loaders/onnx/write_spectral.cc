// Fourier transforms, and the magnitudes of their results.

#include "loaders/onnx/node_writer.h"

namespace rondo::onnx {

Values WriteSpectral(NodeWriter& w, const Node& node) {
  const auto count = [&](int input) {
    const TensorId id = node.input(input);
    return id == kNone ? Value() : w.Rearrange(w.GetLongs(id), w.tensor(id).shape.rank(), {});
  };
  switch (node.op) {
    case OpCode::kStft:
      return {
          w.Op("STFT", {w.Get(node.inputs[0]), count(1), w.Get(node.input(2)), count(3)},
               {IntAttribute("onesided", node.attributes.as<DftAttributes>().onesided ? 1 : 0)})};
    case OpCode::kDft: {
      const auto [inverse, onesided] = node.attributes.as<DftAttributes>();
      std::vector<Attribute> attributes = {IntAttribute("inverse", inverse ? 1 : 0),
                                           IntAttribute("onesided", onesided ? 1 : 0)};
      // From opset 20 on, ours is the default.
      if (w.opset() < 20)
        attributes.push_back(IntAttribute("axis", w.tensor(node.inputs[0]).shape.rank() - 2));
      return {w.Op("DFT", {w.Get(node.inputs[0]), count(1)}, std::move(attributes))};
    }
    case OpCode::kComplexAbs: {
      const Value x = w.Get(node.inputs[0]);
      const Int64s last = {w.tensor(node.inputs[0]).shape.rank() - 1};
      const Attribute drop = IntAttribute("keepdims", 0);
      if (w.opset() >= 18) return {w.Op("ReduceL2", {x, NodeWriter::Longs(last)}, {drop})};
      return {w.Op("ReduceL2", {x}, {IntsAttribute("axes", last), drop})};
    }
    default:
      return {};
  }
}

}  // namespace rondo::onnx
