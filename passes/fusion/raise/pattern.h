// The step of an unrolled recurrence, found by comparing two steps, and matched against the others.

#ifndef RONDO_PASSES_FUSION_RAISE_PATTERN_H_
#define RONDO_PASSES_FUSION_RAISE_PATTERN_H_

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "passes/fusion/tracer.h"

namespace rondo::fusion {

// What the search knows of the main block.
struct ChainSearch {
  explicit ChainSearch(const Editor& graph_editor);

  int IndexOf(const Node* node) const { return static_cast<int>(node - editor.nodes(0).data()); }
  // The node that writes a tensor, if it may be part of a step.
  const Node* FreeWriter(TensorId id) const;
  // False once the search has done all the work that a graph of this size is allowed.
  bool Spend() { return --budget > 0; }

  const Editor& editor;
  // By tensor, the longest way from the inputs. A state's rises with each step, in whatever order
  // the file lists its nodes.
  std::vector<int> depths;
  std::vector<bool> taken;  // By node: it is in a chain, or can be in none.
  std::int64_t budget;
};

// The last whole step of a chain.
struct Pattern {
  enum class Kind : std::uint8_t {
    kShared,    // Equal in all steps.
    kRow,       // Each step has its own, from outside the chain.
    kCarried,   // What `next` was a step earlier.
    kComputed,  // By one of `nodes`.
  };
  struct Value {
    TensorId id = kNone;
    Kind kind = Kind::kRow;
    int next = kNone;
    bool on_state = false;  // Depends on a carried value.
    bool on_rows = false;
  };

  int IndexOf(TensorId id) const { return indices.at(id); }

  std::vector<Value> values;  // The first is the tensor that the search began at.
  std::unordered_map<TensorId, int> indices;
  std::vector<const Node*> nodes;  // In execution order.
};

// One step: the tensor for each value of a pattern, or kNone where it has none.
using Binding = std::vector<TensorId>;

// Tensors in which a step ends, each with a guess at what it was a step before.
using StepEnds = std::vector<std::pair<TensorId, TensorId>>;

// Follows both steps back in parallel. Gives a pattern if that leads from a state to the same
// state.
std::optional<Pattern> FindPattern(ChainSearch& search, const StepEnds& ends);

// The step that hands its state to `later`. It may be an early step, from which an exporter has
// folded a constant state away. Carried values that it lacks are then zeros.
std::optional<Binding> MatchStepBefore(ChainSearch& search, const Pattern& pattern,
                                       const Binding& later);
// What is left of the step after `earlier`, if the exporter has dropped the updates that nobody
// reads. It has all its rows.
std::optional<Binding> MatchStepAfter(ChainSearch& search, const Pattern& pattern,
                                      const Binding& earlier);

Tensor ZerosLike(const Tensor& tensor);
// Whether they are one tensor, or have equal elements at all sizes.
bool HaveSameValue(const Editor& editor, TensorId a, TensorId b);
bool HaveSameForm(const Editor& editor, TensorId a, TensorId b);
// Whether the writers of two tensors do the same to their inputs, and give them at the same place.
bool AreWrittenAlike(const Editor& editor, TensorId a, TensorId b);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_RAISE_PATTERN_H_
