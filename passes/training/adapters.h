// Low-rank adapters in place of the weights of dense and recurrent layers (ops/linear/low_rank.h).

#ifndef RONDO_PASSES_TRAINING_ADAPTERS_H_
#define RONDO_PASSES_TRAINING_ADAPTERS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/graph.h"

namespace rondo {

// In a specialised graph, freezes each parameter that only such layers read, as their weights, and
// that has more rows and columns than `rank`. Its `down` and its `up` take its place among the
// parameters: the first is random, and the second zeros. Returns, for each parameter that the graph
// had, its values if it is now frozen, or else nothing.
std::vector<Bytes> AddAdapters(Graph& graph, int rank, std::uint64_t seed);

// weights [out,in] += up [out,rank] down [rank,in]
void MergeAdapter(std::span<const float> down, std::span<const float> up, int rank,
                  std::span<float> weights);

}  // namespace rondo

#endif  // RONDO_PASSES_TRAINING_ADAPTERS_H_
