// Finds the steps that an exporter has unrolled.

#ifndef RONDO_PASSES_FUSION_RAISE_UNROLLED_H_
#define RONDO_PASSES_FUSION_RAISE_UNROLLED_H_

#include <map>
#include <utility>
#include <vector>

#include "passes/fusion/raise/pattern.h"

namespace rondo::fusion {

struct Unrolled {
  Pattern pattern;
  std::vector<Binding> steps;  // In the order in which they are taken.
  // By value, the tensors that nodes outside the chain read, each with its step.
  std::map<int, std::vector<std::pair<int, TensorId>>> results;
};

std::vector<Unrolled> FindUnrolled(const Editor& editor);

// It folds, and has no weights in it. The body gets a constant, since the last step may have worked
// it out from the shape of its state.
bool IsShapeArithmetic(const Editor& editor, TensorId id);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_RAISE_UNROLLED_H_
