// Sequences of equally shaped tensors, which is what PyTorch's scripted loops make of Python lists.
// A sequence is held as one tensor with a leading axis for its entries; an empty one has shape [0].

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

Ids Empty(Builder& b, NodeReader& node) {
  node.Disregard("dtype");
  return {EmptySequence(b)};
}

Ids Construct(Builder& b, NodeReader& node) { return {b.Op(kPack, node.Inputs())}; }

Ids Insert(Builder& b, NodeReader& node) {
  if (node.OptionalInput(2) != kNone) Refuse(Unsupported("only appending is supported"));
  return {JoinSequences(b, node.Input(0), b.Unsqueeze(node.Input(1), 0))};
}

Ids At(Builder& b, NodeReader& node) {
  return {b.Op(kGather, {node.Input(0), b.ToScalar(node.Input(1))})};
}

Ids Length(Builder& b, NodeReader& node) { return {b.Dim(node.Input(0), 0)}; }

Ids SplitToSequence(Builder& b, NodeReader& node) {
  TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const int axis = node.Axis(rank, 0);
  const TensorId size = node.OptionalInput(1);
  const bool singles = size == kNone || (b.Rank(size) == 0 && b.ConstantInts(size) == Int64s{1});
  // The standard ignores keepdims beside a size of 1, but PyTorch and onnxruntime do not.
  if (!node.Flag("keepdims", true) && singles) return {b.Rearrange(x, MoveAxis(rank, axis, 0))};
  if (singles) {
    x = b.Unsqueeze(x, axis + 1);
  } else if (b.Rank(size) == 0) {
    const TensorId each = b.Unsqueeze(b.Cast(size, DType::kInt64), 0);
    x = b.Op(kReshape,
             {x, b.Concat({b.Dims(x, 0, axis), b.Longs({-1}), each, b.Dims(x, axis + 1, rank)})});
  } else {
    const int count = static_cast<int>(b.ExampleShape(size).size());
    if (count == 0 || count > b.ExampleShape(x)[axis]) Refuse(Unsupported("some parts are empty"));
    return {b.Op(kPack, b.Ops(kSplit, {x, size}, count, AxisAttributes{axis}))};
  }
  return {b.Rearrange(x, MoveAxis(rank + 1, axis, 0))};
}

Ids ConcatFromSequence(Builder& b, NodeReader& node) {
  const int rank = b.Rank(node.Input(0));
  const bool stacks = node.Flag("new_axis");
  const int axis = node.Axis(stacks ? rank : rank - 1, std::nullopt);
  const TensorId x = b.Rearrange(node.Input(0), MoveAxis(rank, 0, axis));
  if (stacks) return {x};
  return {b.Op(kReshape,
               {x, b.Concat({b.Dims(x, 0, axis), b.Longs({-1}), b.Dims(x, axis + 2, rank)})})};
}

constexpr Translation kSequenceTranslations[] = {
    {"ConcatFromSequence", 1, &ConcatFromSequence},
    {"SequenceAt", 2, &At},
    {"SequenceConstruct", kAnyCount, &Construct},
    {"SequenceEmpty", 0, &Empty},
    {"SequenceInsert", 3, &Insert},
    {"SequenceLength", 1, &Length},
    {"SplitToSequence", 2, &SplitToSequence},
};

}  // namespace

TensorId EmptySequence(Builder& b) { return b.Longs({}); }

TensorId JoinSequences(Builder& b, TensorId first, TensorId second) {
  return b.ConstantInts(first) == Int64s() ? second : b.Concat({first, second});
}

std::span<const Translation> SequenceTranslations() { return kSequenceTranslations; }

}  // namespace rondo::onnx
