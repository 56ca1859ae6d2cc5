// What the rules of OptimizeForInference have in common.

#ifndef RONDO_PASSES_INFERENCE_REWRITER_H_
#define RONDO_PASSES_INFERENCE_REWRITER_H_

#include <optional>
#include <string>
#include <vector>

#include "ops/attributes.h"
#include "ops/movement/view.h"

namespace rondo::inference {

// A tensor as a rearrangement of all the elements of an earlier one, by reshapes and transposes.
// Any other tensor is its own base.
struct Layout {
  TensorId base = kNone;
  View view;
  bool shared = false;  // Whether something else reads the base, or a tensor on the way from it.
};

// Builds a new list of nodes in one walk over the old one. A rule never edits what was built
// before: it computes the node's result afresh from earlier tensors, and what it passed over dies.
class Rewriter {
 public:
  explicit Rewriter(Graph& graph);

  // References last until the next tensor is made.
  const Tensor& tensor(TensorId id) const { return graph_.tensors[id]; }
  Shape shape(TensorId id) const { return tensor(id).shape; }
  NodeView ViewOf(const Node& node) const { return {graph_.tensors, node}; }
  // Whether no tensor of the node is empty or quantised, and it has just one output.
  bool IsPlain(const Node& node) const;
  std::optional<Node> ProducerOf(TensorId id) const;

  // Whether the tensor goes to a transpose and nowhere else, perhaps by way of reshapes, padding
  // and element-wise ops that have no other computed input.
  bool FeedsTranspose(TensorId id) const { return uses_[id].feeds_transpose; }

  // As a reader of the tensor sees it, so `shared` also counts the other readers of `id`.
  Layout LayoutOf(TensorId id) const;
  // The same for a rearrangement of the tensor, described as a view on it.
  Layout LayoutOf(TensorId id, const View& view) const;

  // The name that errors will know the next nodes by.
  void set_name(std::string name) { name_ = std::move(name); }
  // A node with one new output, which is a constant if the inputs are.
  Result<TensorId> Op(OpCode op, std::vector<TensorId> inputs, const Attributes& attributes = {});
  TensorId Ints(const std::vector<int>& values);
  TensorId Ints(const Shape& values) { return Ints(std::vector(values.begin(), values.end())); }
  TensorId Floats(const Shape& shape, const std::vector<float>& values);
  Result<TensorId> Reshape(TensorId x, const Shape& to);
  // Takes one transpose at most.
  Result<TensorId> Materialize(const Layout& layout);

  void Keep(Node node);
  // Gives the node's output the elements of `value`, in its own shape. Returns true, for a rule.
  bool Replace(const Node& node, TensorId value);
  void MarkShared(TensorId id) { uses_[id].layout.shared = true; }

  std::vector<Node> Finish() && { return std::move(nodes_); }

 private:
  struct Use {
    int readers = 0;
    int producer = -1;
    bool feeds_transpose = false;
    Layout layout;  // Without a base if the tensor is its own.
  };

  TensorId Add(Tensor tensor);

  Graph& graph_;
  std::vector<Use> uses_;  // Indexed by tensor.
  std::vector<Node> nodes_;
  std::string name_;
};

// The node's view on its input, if it is a reshape or a transpose by any name.
std::optional<View> RearrangementOf(const NodeView& node);
// The view's axes in the order in which its base has them. Those of size 1 keep their places.
Shape StorageOrder(const View& view);
// Entry i is values[order[i]].
Shape Permuted(const Shape& values, const Shape& order);
Shape Inverse(const Shape& order);

// A rule takes a plain node, and returns whether it has replaced it.
Result<bool> MergeTransposes(Rewriter& rewriter, const Node& node);
Result<bool> SinkTranspose(Rewriter& rewriter, const Node& node);
Result<bool> FoldIntoLayer(Rewriter& rewriter, const Node& node);
Result<bool> SimplifyConvolution(Rewriter& rewriter, const Node& node);
Result<bool> GatherBySlices(Rewriter& rewriter, const Node& node);
Result<bool> ScatterByUpdate(Rewriter& rewriter, const Node& node);

}  // namespace rondo::inference

#endif  // RONDO_PASSES_INFERENCE_REWRITER_H_
