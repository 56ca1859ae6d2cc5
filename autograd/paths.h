// Which tensors need a gradient.

#ifndef RONDO_AUTOGRAD_PATHS_H_
#define RONDO_AUTOGRAD_PATHS_H_

#include <vector>

#include "autograd/backward.h"

namespace rondo {

// Flags the tensors that lie on a path from a parameter to an output. Paths end at integers and
// booleans, whose gradient is truly zero, but not at quantised values, which stand for reals: a
// path through those is to be refused rather than cut. So is one through a loop, whose body may
// read parameters that are not among its inputs.
std::vector<bool> FindGradientPaths(const Graph& graph, OpSet ops, const BackwardOptions& options);

// Names a node on those paths that has no gradient.
Status CheckDifferentiable(const Graph& graph, OpSet ops, BackwardLookup backward,
                           const std::vector<bool>& on_path);

bool AnyOf(const std::vector<TensorId>& ids, const std::vector<bool>& flags);

}  // namespace rondo

#endif  // RONDO_AUTOGRAD_PATHS_H_
