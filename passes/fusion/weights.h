// Building a fused op's weights from the pieces that a file stores.

#ifndef RONDO_PASSES_FUSION_WEIGHTS_H_
#define RONDO_PASSES_FUSION_WEIGHTS_H_

#include <map>
#include <utility>
#include <vector>

#include "passes/fusion/tracer.h"

namespace rondo::fusion {

// Whole rows of a weight or bias, from a stored float32 tensor. With no tensor, as many zeros.
using Piece = Elements;

class WeightStore {
 public:
  WeightStore(Editor& editor, Tracer& tracer) : editor_(editor), tracer_(tracer) {}

  // A float32 tensor with the pieces one after another. It is the file's own constant if that has
  // this very form, and it stays narrow behind a DEQUANTIZE if all pieces are stored in one type.
  // The same stored elements give the same tensor, so what the file shares stays shared. A new
  // constant has the provenance of its elements.
  TensorId Assemble(const std::vector<Piece>& pieces, const Shape& shape);

 private:
  TensorId Store(const std::vector<Piece>& pieces, const std::vector<Piece>& stored,
                 const Shape& shape);
  std::optional<Tensor> JoinNarrow(const std::vector<Piece>& stored, const Shape& shape) const;
  Tensor JoinFloats(const std::vector<Piece>& pieces, const Shape& shape) const;

  Editor& editor_;
  Tracer& tracer_;
  std::map<std::pair<std::vector<Piece>, std::vector<int>>, TensorId> constants_;
  std::map<std::pair<TensorId, int>, TensorId> widened_;  // By constant and block.
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_WEIGHTS_H_
