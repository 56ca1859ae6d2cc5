// What the rules of OptimizeForInference have in common.

#ifndef RONDO_PASSES_INFERENCE_ARRANGER_H_
#define RONDO_PASSES_INFERENCE_ARRANGER_H_

#include <optional>
#include <vector>

#include "ops/graph/editor.h"
#include "ops/movement/view.h"

namespace rondo::inference {

// A tensor as a rearrangement of all the elements of an earlier one, by reshapes and transposes.
// Any other tensor is its own base.
struct Arrangement {
  TensorId base = kNone;
  View view;
  bool shared = false;  // Whether something else reads the base, or a tensor on the way from it.
};

// The editor of a specialised graph's main block, which also knows how each tensor is arranged. The
// rules see the nodes in order. A rule computes a node's result afresh from earlier tensors, and
// what it passed over dies.
class Arranger : public Editor {
 public:
  explicit Arranger(Graph& graph);

  // References last until the next tensor is made.
  const Tensor& tensor(TensorId id) const { return graph().tensors[id]; }
  Shape shape(TensorId id) const { return tensor(id).shape; }
  NodeView ViewOf(const Node& node) const { return {graph().tensors, node}; }
  // Whether no tensor of the node is empty or quantised, and it has just one output.
  bool IsPlain(const Node& node) const;
  // A copy of the tensor's writer, if that is plain.
  std::optional<Node> PlainWriter(TensorId id) const;

  // Whether the tensor goes to a transpose and nowhere else, perhaps by way of reshapes, padding
  // and element-wise ops that have no other computed input.
  bool FeedsTranspose(TensorId id) const { return feeds_transpose_[id]; }

  // As a reader of the tensor sees it, so `shared` also counts the other readers of `id`.
  Arrangement ArrangementOf(TensorId id) const;
  // The same for a rearrangement of the tensor, described as a view on it.
  Arrangement ArrangementOf(TensorId id, const View& view) const;

  // Emits a node and infers its one output, or if the inputs are constants, folds it.
  Result<TensorId> Compute(OpCode op, std::vector<TensorId> inputs,
                           const Attributes& attributes = {});
  TensorId Dims(const Shape& values) { return Ints({values.begin(), values.end()}); }
  TensorId Floats(const Shape& shape, const std::vector<float>& values);
  Result<TensorId> InShape(TensorId x, const Shape& to);
  // Takes one transpose at most.
  Result<TensorId> Materialize(const Arrangement& arranged);
  // Gives the node's output the elements of `value`, in its own shape. Returns true, for a rule.
  bool Yield(const Node& node, TensorId value);

  // Learns the arrangement of the output of a node that stays.
  void Track(const Node& node);
  void MarkShared(TensorId id) { arrangements_[id].shared = true; }

 private:
  std::vector<bool> feeds_transpose_;
  std::vector<Arrangement> arrangements_;  // By tensor. Without a base if it is its own.
};

// The node's view on its input, if it is a reshape or a transpose by any name.
std::optional<View> RearrangementOf(const NodeView& node);
// The view's axes in the order in which its base has them. Those of size 1 keep their places.
Shape StorageOrder(const View& view);
// Entry i is values[order[i]].
Shape Permuted(const Shape& values, const Shape& order);
Shape Inverse(const Shape& order);

// A rule takes a plain node, and returns whether it has replaced it.
Result<bool> MergeTransposes(Arranger& editor, const Node& node);
Result<bool> SinkTranspose(Arranger& editor, const Node& node);
Result<bool> FoldIntoLayer(Arranger& editor, const Node& node);
Result<bool> SimplifyConvolution(Arranger& editor, const Node& node);
Result<bool> GatherBySlices(Arranger& editor, const Node& node);
Result<bool> ScatterByUpdate(Arranger& editor, const Node& node);

}  // namespace rondo::inference

#endif  // RONDO_PASSES_INFERENCE_ARRANGER_H_
