// Makes the example's sizes a graph's only ones. One that assumes its ranks is saved so, since the
// file could not say that it does.

#ifndef RONDO_PASSES_CANONICAL_FIXED_AXES_H_
#define RONDO_PASSES_CANONICAL_FIXED_AXES_H_

#include "engine/graph.h"

namespace rondo {

inline void FixAxes(Graph& graph) {
  for (Tensor& tensor : graph.tensors) tensor.dynamic_axes = 0;
  for (std::vector<Port>* ports : {&graph.file.inputs, &graph.file.outputs}) {
    for (Port& port : *ports) port.dim_names.clear();
  }
}

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_FIXED_AXES_H_
