// A graph as one pass sees it: what is known of it, and the edits that the pass has asked for.
//
// Edits take effect together, in Commit, so everything that a pass looks up stays as it was while
// the pass runs. A pass only emits nodes and says which tensors they replace; what then goes unread
// is dropped, so nodes emitted for a rewrite that is given up cost nothing.

#ifndef RONDO_PASSES_FUSION_EDITOR_H_
#define RONDO_PASSES_FUSION_EDITOR_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/analysis.h"
#include "ops/emitter.h"

namespace rondo::fusion {

// A shape at the trial sizes of Facts, with a bit per axis that takes other sizes too.
struct Layout {
  Shape shape;
  unsigned dynamic_axes = 0;

  bool is_dynamic(int axis) const { return (dynamic_axes >> axis & 1) != 0; }
  void push_back(int dim, bool dynamic);
  bool operator==(const Layout& other) const = default;
};

class Editor {
 public:
  Editor(Graph& graph, Facts facts, OpSet ops);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  const Graph& graph() const { return graph_; }
  // The main block, then the loop bodies whose shapes are the same in every trip.
  const std::vector<int>& blocks() const { return blocks_; }
  const std::vector<Node>& nodes(int block) const { return graph_.blocks[block].nodes; }

  // These are for the tensors that the graph had when the pass began.
  std::span<const Tensor> facts() const { return facts_.tensors; }
  const Tensor& fact(TensorId id) const { return facts_.tensors[id]; }
  bool varies(TensorId id) const { return facts_.varies[id]; }
  // Its elements are in its fact, and are the same for all sizes of the dynamic axes.
  bool is_known(TensorId id) const { return fact(id).is_constant() && !varies(id); }
  // Known, and made of the file's constants by moving and widening alone.
  bool is_stored(TensorId id) const { return links_[id].stored; }
  const Node* writer(TensorId id) const { return links_[id].writer; }
  // The writer if it is `op`, else null.
  const Node* writer(TensorId id, OpCode op) const;
  const std::vector<const Node*>& readers(TensorId id) const { return links_[id].readers; }
  bool is_output(TensorId id) const { return links_[id].output; }
  // The one node that reads the elements, if nothing else does. SHAPE does not count.
  const Node* sole_reader(TensorId id) const;
  // For a value that a loop's blocks receive unchanged in every trip, what the loop was given.
  TensorId outer(TensorId id) const { return links_[id].outer; }
  int block_of(const Node& node) const;

  // Of any tensor. A new one has the layout last given to Describe.
  Layout layout(TensorId id) const;
  TensorId Describe(TensorId id, const Layout& layout);

  // Nodes emitted from now on go where `node` is, and are named after its first output.
  Emitter& EmitAt(const Node& node);
  Emitter& emitter() { return emitter_; }
  int emitted_count() const { return static_cast<int>(added_.size()); }
  int current_block() const { return place_.block; }
  // Whatever reads `original` will read `replacement`.
  void Replace(TensorId original, TensorId replacement);
  // Changes a node at once, which is safe only if it then computes the same.
  Node& Modify(const Node& node);
  // Tells the user why `node` was left alone.
  void Note(const Node& node, const std::string& reason);

  bool has_edits() const { return modified_ || !replaced_.empty(); }
  // Whether each tensor would still be needed after the edits. Nothing if they make a cycle.
  std::optional<std::vector<bool>> Preview();
  // Forgets all calls to Replace.
  void Discard();
  // Applies the edits, which must not make a cycle. The editor is of no use afterwards.
  void Commit();

 private:
  struct Links {
    const Node* writer = nullptr;
    std::vector<const Node*> readers;
    int block = 0;
    TensorId outer = kNone;
    TensorId replacement = kNone;
    bool output = false;
    bool stored = false;
  };
  struct Place {
    int block = 0;
    int position = 0;
  };

  void Link(int block, const std::vector<int>& uses, OpSet ops);
  bool HasFixedShapes(const Node& loop, OpSet ops);
  TensorId Resolve(TensorId id) const;
  void PlaceEmittedNodes() { places_.resize(added_.size(), place_); }
  std::optional<std::vector<const Node*>> Schedule(int block, std::vector<bool>& needed) const;

  Graph& graph_;
  Facts facts_;
  std::vector<Links> links_;
  std::vector<int> blocks_;
  std::vector<Node> added_;
  std::vector<Place> places_;  // One per added node.
  Place place_;
  Emitter emitter_;
  std::vector<TensorId> replaced_;
  bool modified_ = false;
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_EDITOR_H_
