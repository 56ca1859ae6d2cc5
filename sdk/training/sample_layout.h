// How samples, which always come first in the data, go into the calls of a model that may have its
// batch on another axis, fixed above 1, dynamic, or nowhere.

#ifndef RONDO_SDK_TRAINING_SAMPLE_LAYOUT_H_
#define RONDO_SDK_TRAINING_SAMPLE_LAYOUT_H_

#include <span>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

struct SampleLayout {
  int samples_per_call = 1;      // Above 1 only where the file fixes its batch.
  std::vector<int> batch_axes;   // For each input; -1 if the whole of it is one sample.
  std::vector<int> output_axes;  // For each output of a fixed batch; -1 if it cannot be traced.

  // Each input's shape for one sample. Dynamic axes are -1 if `mark_dynamic`.
  std::vector<Shape> SampleShapes(const Graph& graph, bool mark_dynamic = false) const;
  // Each input's shape for one call, given those for one sample or none for the model's own.
  Result<std::vector<Shape>> CallShapes(const Graph& graph,
                                        std::span<const Shape> sample_shapes) const;
};

// Of a canonical graph.
Result<SampleLayout> FindSampleLayout(const Graph& graph);

// Transposes the inputs and outputs of a specialised graph so that each holds its samples back to
// back. `model_outputs` tells which of the model's outputs each is. Returns their shapes for one
// sample.
Result<std::vector<Shape>> PutSamplesFirst(Graph& graph, const SampleLayout& layout,
                                           std::span<const int> model_outputs);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_SAMPLE_LAYOUT_H_
