// How samples, which always come first in the data, go into the calls of a model that may have its
// batch on another axis, fixed above 1, dynamic, or nowhere.

#ifndef RONDO_SDK_TRAINING_SAMPLE_LAYOUT_H_
#define RONDO_SDK_TRAINING_SAMPLE_LAYOUT_H_

#include <span>
#include <vector>

#include "engine/graph.h"
#include "passes/state/calls.h"
#include "rondo/signature.h"
#include "rondo/status.h"

namespace rondo {

// Each input's shape for one sample, in a canonical graph. Dynamic axes are -1 if `mark_dynamic`.
std::vector<Shape> SampleShapes(const Graph& graph, const Signature& signature,
                                bool mark_dynamic = false);
// Each input's shape for one call, given those for one sample or none for the model's own.
Result<std::vector<Shape>> CallShapes(const Graph& graph, const Signature& signature,
                                      std::span<const Shape> sample_shapes);

// For samples that are runs of calls, as in TrainerOptions. Leaves in `sample_shapes` each input's
// shape for one call of one sample.
Result<CallSequence> SplitIntoCalls(const Graph& graph, const Signature& signature, int calls,
                                    std::vector<Shape>& sample_shapes);

// Transposes the inputs and outputs of a specialised graph so that each holds its samples back to
// back. `model_outputs` tells which of the model's outputs each is. Returns their shapes for one
// sample.
Result<std::vector<Shape>> PutSamplesFirst(Graph& graph, const Signature& signature,
                                           std::span<const int> model_outputs);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_SAMPLE_LAYOUT_H_
