#include "engine/op.h"

#include <algorithm>

namespace rondo {

Status NodeView::ExpectInputs(int required, int optional) const {
  if (input_count() > required + optional) {
    return InvalidFile("has %d inputs, expected at most %d", input_count(), required + optional);
  }
  for (int i = 0; i < required; ++i) {
    if (!has_input(i)) return InvalidFile("input %d is missing, expected %d inputs", i, required);
  }
  return {};
}

Status NodeView::ExpectType(int index, DType type) const {
  if (!has_input(index) || input(index).type == type) return {};
  return Unsupported("input %d is %s, expected %s", index, NameOf(input(index).type), NameOf(type));
}

Status NodeView::ExpectShape(int index, const Shape& shape) const {
  if (!has_input(index) || input(index).shape == shape) return {};
  return InvalidFile("input %d has shape %s, expected %s", index,
                     input(index).shape.ToString().c_str(), shape.ToString().c_str());
}

Result<std::vector<std::int64_t>> NodeView::ConstantInts(int index) const {
  if (!has_input(index)) return InvalidFile("input %d is missing", index);
  const Tensor& tensor = input(index);
  if (!IsIndex(tensor.type)) {
    return InvalidFile("input %d is %s, expected int32 or int64", index, NameOf(tensor.type));
  }
  if (!tensor.is_constant()) {
    return Unsupported("input %d ('%s') makes the output's shape depend on the data", index,
                       tensor.name.c_str());
  }
  return IntsOf(tensor);
}

Status InferContext::SetOutput(int index, DType type, const Shape& shape) {
  if (!has_output(index)) return {};
  RONDO_TRY(CheckShape(shape));
  Tensor& tensor = writable_[node_.outputs[index]];
  tensor.type = type;
  tensor.shape = shape;
  ++stated_;
  return {};
}

bool InferContext::complete() const {
  return stated_ + std::count(node_.outputs.begin(), node_.outputs.end(), kNone) >= output_count();
}

bool PrepareContext::Holds(const std::vector<bool>& flags, TensorId id) {
  return id != kNone && !flags.empty() && flags[id];
}

int PrepareContext::max_calls() const {
  for (int i = 0; i < input_count(); ++i) {
    if (per_call(i)) return setting_.max_calls;
  }
  return 1;
}

bool PrepareContext::has_backward() const {
  if constexpr (!RONDO_TRAINING) return false;
  return std::any_of(node_.outputs.begin(), node_.outputs.end(),
                     [&](TensorId id) { return Holds(setting_.needs_gradient, id); });
}

int PrepareContext::AddBuffer(BufferKind kind, std::size_t bytes) {
  requests_.buffers.push_back({kind, bytes});
  return static_cast<int>(requests_.buffers.size()) - 1;
}

bool PrepareContext::AliasInput(int output_index, std::size_t byte_offset) {
  // Kernels rely on the calls of a tensor lying back to back, which a part of each call does not.
  const bool whole = output(output_index).byte_size() == input(0).byte_size();
  if (max_calls() > 1 && !(whole && per_call(0))) return false;
  requests_.aliases.push_back({output_index, byte_offset});
  return true;
}

bool PrepareContext::CanOverwriteInput() const {
  for (int i = 1; i < input_count(); ++i) {
    if (per_call(i) && !per_call(0)) return false;
  }
  return Holds(setting_.expendable, node_.input(0));
}

Routine ForwardOf(const OpDef& def, const PrepareContext::Requests& requests) {
  Routine routine = requests.forward ? requests.forward : def.forward;
#if RONDO_EMITS
  if (routine.file == nullptr) {
    routine.file = def.forward.file;
    routine.params = def.forward.params;
  }
#endif
  return routine;
}

std::string DescribeNode(std::span<const Tensor> tensors, const Node& node, OpSet ops) {
  for (const TensorId id : node.outputs) {
    if (id != kNone && !tensors[id].name.empty()) {
      return Format("%s node '%s'", ops[node.op].name, tensors[id].name.c_str());
    }
  }
  return Format("%s node", ops[node.op].name);
}

}  // namespace rondo
