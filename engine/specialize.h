// From a model's canonical graph to a disposable one with concrete shapes and folded constants.

#ifndef RONDO_ENGINE_SPECIALIZE_H_
#define RONDO_ENGINE_SPECIALIZE_H_

#include <span>
#include <vector>

#include "base/limits.h"
#include "engine/op.h"

namespace rondo {

// Beyond what its inputs take, a node may fold to this many bytes. A larger result, such as a huge
// FILL, is left to the plan, where it counts against the arena.
inline constexpr std::size_t kFoldAllowance = std::size_t{4} << 20;

struct SpecializeOptions {
  // One per input of the model and perhaps per variable, or none for the graph's example shapes.
  std::vector<Shape> input_shapes;
  // Constants that will change, and so must not be folded into anything. They become the result's
  // `parameters`, in this order.
  std::vector<Parameter> trainable;
  // Keeps the variables as inputs and outputs. Otherwise each call starts from their initial
  // values.
  bool carry_variables = false;
  // Replaces each loop whose condition folds by copies of its body, so that it has a backward.
  bool unroll_loops = false;
  // Also walks the arm that a folded condition rules out, as far as it is valid, for Find's sake.
  bool visit_untaken_arms = false;
  int max_nodes = kMaxNodes;
  std::size_t fold_allowance = kFoldAllowance;
};

// Walks a graph as if running it, but on shapes and constants alone. It validates each node on the
// way, so the later stages can trust the result.
class Specializer {
 public:
  // `source` may grow between calls to Visit, which lets a loader ask about what it has emitted.
  Specializer(const Graph& source, OpSet ops, SpecializeOptions options);

  // Takes in the main block's inputs. Comes first.
  Status Start();
  // Takes in the next node of the main block.
  Status Visit(const Node& node);
  // The type, shape and, if it folded, the value of a constant or of a tensor visited so far.
  // Null for any other. The pointer lasts until the next Visit.
  const Tensor* Find(TensorId id) const;
  // Takes in the main block's outputs, and returns the graph without its dead nodes.
  Result<Graph> Finish() &&;

 private:
  using Ids = std::vector<TensorId>;

  Result<Ids> Resolve(const Ids& ids);
  void Bind(TensorId id, TensorId target);
  TensorId AddComputedLike(TensorId target);
  int AddBlock();
  // `block` is the block of the result that receives the nodes.
  Status VisitIn(int block, const Node& node);
  Status VisitOp(int block, const Node& node, Ids inputs);
  Status FoldOrKeep(int block, Node node);
  bool AffordFolding(const Node& node);
  Status VisitLoop(int block, const Node& node, Ids values);
  Result<bool> Unroll(int block, const Node& node, Ids& values);
  Status EmitLoop(int block, const Node& node, const Ids& values);
  Status VisitBranch(int block, const Node& node, const Ids& inputs);
  Status VisitScan(int block, const Node& node, const Ids& inputs);
  Status EmitArm(int arm, int source_block, const Ids& arguments);
  Result<Ids> Inline(int block, int source_block, const Ids& arguments);
  Status ExpectCondition(const Ids& ids) const;
  Status ExpectAlike(TensorId a, TensorId b, const char* what) const;

  const Graph& source_;
  OpSet ops_;
  SpecializeOptions options_;
  Graph result_;
  Ids targets_;  // For each tensor of the source, its counterpart in the result.
  int depth_ = 0;
  int visits_ = 0;
  std::size_t folded_bytes_ = 0;
  Work folding_work_ = 0;  // Less what the constants have earned.
};

// In the result, a nested block reads the values that it leaves unchanged straight from the outer
// block. They follow the other inputs of its node, and are not among the block's inputs.
Result<Graph> Specialize(const Graph& graph, OpSet ops, SpecializeOptions options = {});

}  // namespace rondo

#endif  // RONDO_ENGINE_SPECIALIZE_H_
