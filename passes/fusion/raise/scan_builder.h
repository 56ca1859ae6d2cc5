// Putting a SCAN together from the nodes of one step.

#ifndef RONDO_PASSES_FUSION_RAISE_SCAN_BUILDER_H_
#define RONDO_PASSES_FUSION_RAISE_SCAN_BUILDER_H_

#include <vector>

#include "ops/graph/editor.h"
#include "passes/canonical/node_copier.h"

namespace rondo::fusion {

// The operands may be declared in any order. `inner` is the tensor that the step's nodes read, and
// `outer` what the SCAN is given for it.
class ScanBuilder {
 public:
  explicit ScanBuilder(Editor& editor);

  void Carry(TensorId inner, TensorId outer) { Declare(carried_, inner, outer); }
  void Scan(TensorId inner, TensorId outer) { Declare(scanned_, inner, outer); }
  void Share(TensorId inner, TensorId outer) { Declare(invariant_, inner, outer); }
  // Returns a state that starts as `outer` and stands for no tensor of the step.
  TensorId Carry(TensorId outer);
  // Returns a row of `outer` that stands for no tensor of the step.
  TensorId Scan(TensorId outer);
  bool scans() const { return !scanned_.inner.empty(); }

  NodeCopier& copier() { return copier_; }
  Emitter& body() { return in_body_; }

  // Emits the node, and returns its outputs. `outputs` are the body's: the next value of each that
  // is carried, then the results.
  std::vector<TensorId> Finish(std::vector<TensorId> outputs);

 private:
  struct Operands {
    std::vector<TensorId> inner;
    std::vector<TensorId> outer;
  };

  void Declare(Operands& operands, TensorId inner, TensorId outer);

  Editor& editor_;
  Block block_;
  Emitter in_body_;
  NodeCopier copier_;
  Operands carried_;
  Operands scanned_;
  Operands invariant_;
};

// The earliest tensor with the same elements in the same order: before reshapes, and casts and
// broadcasts that do nothing.
TensorId BeforeReshapes(const Editor& editor, TensorId id);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_RAISE_SCAN_BUILDER_H_
