// Appends nodes to a list, for loaders, passes and tests.

#ifndef RONDO_OPS_EMITTER_H_
#define RONDO_OPS_EMITTER_H_

#include <string>
#include <vector>

#include "engine/graph.h"
#include "ops/attributes.h"

namespace rondo {

class Emitter {
 public:
  // `nodes` must outlive the emitter and stay in place, so it should not belong to a block while
  // blocks are being added.
  Emitter(Graph& graph, std::vector<Node>& nodes) : graph_(graph), nodes_(nodes) {}

  Graph& graph() const { return graph_; }
  // The name of the tensors made from here on, by which errors know their nodes.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  // A node with one new output.
  TensorId Op(OpCode op, std::vector<TensorId> inputs, const Attributes& attributes = {});
  // A node with `count` new outputs.
  std::vector<TensorId> Ops(OpCode op, std::vector<TensorId> inputs, int count,
                            const Attributes& attributes = {});
  // A node whose outputs exist already.
  void Add(Node node) { nodes_.push_back(std::move(node)); }

  TensorId Constant(Tensor tensor);
  TensorId Ints(const std::vector<int>& values);  // An int32 vector.
  TensorId Int(int value);                        // An int32 scalar.
  TensorId Float(float value);                    // A float32 scalar.

  TensorId Reshape(TensorId x, const std::vector<int>& dims);
  TensorId Transpose(TensorId x, const std::vector<int>& permutation);
  TensorId ExpandDims(TensorId x, int axis);
  TensorId Squeeze(TensorId x, int axis);

 private:
  Graph& graph_;
  std::vector<Node>& nodes_;
  std::string name_;
};

}  // namespace rondo

#endif  // RONDO_OPS_EMITTER_H_
