#include "ops/emitter.h"

namespace rondo {

TensorId Emitter::Op(OpCode op, std::vector<TensorId> inputs, const Attributes& attributes) {
  return Ops(op, std::move(inputs), 1, attributes)[0];
}

std::vector<TensorId> Emitter::Ops(OpCode op, std::vector<TensorId> inputs, int count,
                                   const Attributes& attributes) {
  std::vector<TensorId> outputs(count);
  for (TensorId& id : outputs) id = graph_.AddTensor({.name = name_});
  Add({op, std::move(inputs), outputs, attributes});
  return outputs;
}

TensorId Emitter::Constant(Tensor tensor) { return graph_.AddTensor(std::move(tensor)); }

TensorId Emitter::Ints(const std::vector<int>& values) {
  return Constant(MakeConstant({static_cast<int>(values.size())}, values));
}

TensorId Emitter::Int(int value) { return Constant(MakeConstant<int>({}, {value})); }

TensorId Emitter::Float(float value) { return Constant(MakeConstant<float>({}, {value})); }

TensorId Emitter::Reshape(TensorId x, const std::vector<int>& dims) {
  return Op(OpCode::kReshape, {x, Ints(dims)});
}

TensorId Emitter::Transpose(TensorId x, const std::vector<int>& permutation) {
  return Op(OpCode::kTranspose, {x, Ints(permutation)});
}

TensorId Emitter::ExpandDims(TensorId x, int axis) {
  return Op(OpCode::kExpandDims, {x}, AxisAttributes{axis});
}

TensorId Emitter::Squeeze(TensorId x, int axis) { return Op(OpCode::kSqueeze, {x, Ints({axis})}); }

}  // namespace rondo
