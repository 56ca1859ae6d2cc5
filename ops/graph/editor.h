// The one way in which passes change a graph's nodes.
//
//   Editor editor(graph);
//   for (const Node& node : graph.main().nodes) {
//     if (node.op != OpCode::kSquare) continue;
//     editor.EmitAt(node);
//     editor.Add({OpCode::kMul, {node.inputs[0], node.inputs[0]}, node.outputs});
//   }
//   editor.Commit();
//
// A pass emits nodes, and puts them to use in one of two ways: a new node writes an old tensor, as
// above, and so takes it over from the node that wrote it; or Replace gives a tensor's readers
// another. The blocks stay as they are until Commit, so a pass can walk them and keep pointers to
// their nodes. It never removes or moves a node: Commit drops what goes unread and orders the rest,
// so nodes emitted for a rewrite that is given up cost nothing.
//
// Making an editor and committing take time linear in the size of the graph.

#ifndef RONDO_OPS_GRAPH_EDITOR_H_
#define RONDO_OPS_GRAPH_EDITOR_H_

#include <forward_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis.h"
#include "ops/emitter.h"
#include "ops/graph/links.h"

namespace rondo {

// Its readers are those that the graph had at first. Its writers include the nodes that were
// emitted before the latest choice of a place.
class Editor : public Emitter, public Links {
 public:
  // A shape at the trial sizes of Facts, with a bit per axis that takes other sizes too.
  struct Layout {
    Shape shape;
    unsigned dynamic_axes = 0;

    bool is_dynamic(int axis) const { return (dynamic_axes >> axis & 1) != 0; }
    void push_back(int dim, bool dynamic);
    bool operator==(const Layout& other) const = default;
  };

  // Emits at the start of the main block until it is told otherwise.
  explicit Editor(Graph& graph);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  const std::vector<Node>& nodes(int block) const { return graph().blocks[block].nodes; }
  int block_of(const Node& node) const;

  // Nodes emitted from now on go before `node`, and are named after its first output.
  Editor& EmitAt(const Node& node);
  Editor& EmitAtEnd(int block);
  int current_block() const { return block_; }
  int emitted_count() const { return emitted_count_ + static_cast<int>(pending_.size()); }

  // Whatever reads `original`, an emitted node too, will read `replacement`.
  void Replace(TensorId original, TensorId replacement);
  // What a reader of the tensor will read.
  TensorId Resolve(TensorId id);
  // Changes a node at once, so that later lookups see the change, though not in `readers`.
  Node& Modify(const Node& node);
  // Tells the user why `node` was left alone.
  void Note(const Node& node, const std::string& reason);

  // Whether a tensor was replaced or taken over, or a node modified.
  bool has_edits();
  // Whether each tensor would still be needed after the edits. Nothing if they make a cycle.
  std::optional<std::vector<bool>> Preview();
  // Forgets all calls to Replace.
  void Discard();
  // Leaves each block the nodes that its outputs need, each after its inputs and otherwise in its
  // place. Unread outputs become kNone, except on nodes with blocks. Tensors keep their ids, and
  // blocks that were added meanwhile stay as they are. The editor is of no use afterwards.
  void Commit();

  // The rest is for an editor with facts about shapes (engine/analysis.h). A pass needs them if it
  // must tell dynamic axes apart, or read what folds, in a graph that is not specialised.
  Editor(Graph& graph, Facts facts, OpSet ops);

  // Where the facts hold: the main block, then the loop bodies whose shapes are the same in every
  // trip.
  const std::vector<int>& blocks() const { return known_->blocks; }
  // These are for the tensors that the graph had at first.
  std::span<const Tensor> facts() const { return known_->facts.tensors; }
  const Tensor& fact(TensorId id) const { return known_->facts.tensors[id]; }
  bool varies(TensorId id) const { return known_->facts.varies[id]; }
  // Its elements are in its fact, and are the same for all sizes of the dynamic axes.
  bool is_known(TensorId id) const { return fact(id).is_constant() && !varies(id); }
  // Known, and made of the file's constants by moving and widening alone.
  bool is_stored(TensorId id) const { return known_->stored[id]; }
  // For a value that a loop's blocks receive unchanged in every trip, what the loop was given.
  TensorId outer(TensorId id) const { return known_->outer[id]; }
  // Of any tensor. A new one has the layout last given to Describe.
  Layout layout(TensorId id) const;
  TensorId Describe(TensorId id, const Layout& layout);

 private:
  struct Schedule {
    std::vector<int> order;  // Of the nodes that stay.
    std::vector<bool> needed;
    bool has_cycle = false;
  };
  struct Known {
    Facts facts;
    std::vector<int> blocks;
    std::vector<bool> stored;
    std::vector<TensorId> outer;
  };

  int IndexOf(const Node& node) const;
  void PlacePending();
  Schedule MakeSchedule();
  void Learn(int block, const std::vector<int>& runs, OpSet ops);
  bool HasFixedShapes(const Node& loop, OpSet ops);

  std::vector<Node> pending_;  // Where the emitter puts them.
  std::forward_list<Node> emitted_;
  int emitted_count_ = 0;
  // Indexed like `linked_`, which the emitted nodes join: each one's block, and the node before it.
  std::vector<int> homes_;
  std::vector<int> previous_;
  std::vector<int> last_;  // By block.
  int block_ = 0;
  int next_ = kNone;                    // The node to emit before, or kNone for the end.
  std::vector<TensorId> replacements_;  // By tensor. Empty until there is one.
  bool changed_ = false;
  // Shared only so that a program without facts links no code to destroy them.
  std::shared_ptr<Known> known_;
};

}  // namespace rondo

#endif  // RONDO_OPS_GRAPH_EDITOR_H_
