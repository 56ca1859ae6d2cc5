// Parameters as the user's file has them, wherever loading and fusing have put their elements.
//
// A *view* here is a tensor without data, whose provenance says which elements of the file it
// stands for: a whole tensor of the file, or a parameter of another fusing of it.

#ifndef RONDO_PASSES_CANONICAL_FILE_TENSORS_H_
#define RONDO_PASSES_CANONICAL_FILE_TENSORS_H_

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/provenance.h"

namespace rondo {

// A view of each tensor of the file that has elements in these constants.
std::vector<Tensor> FileTensorsIn(std::span<const Tensor> constants);

// Marks a name as the file's, where a layer's parameter has the same.
inline constexpr std::string_view kFilePrefix = "file:";

bool HasParameter(const Graph& graph, std::string_view name);
Tensor ViewOf(const Graph& graph, const Parameter& parameter);

// What a name stands for if it is not one of the graph's parameters: one that the model has with
// fewer layers fused, or else a tensor of the file. `former` may be null.
std::optional<Tensor> FindView(const Graph& graph, const Graph* former, std::string_view name);

// Fails if the graph no longer holds all the elements.
Status ReadView(const Graph& graph, const Tensor& view, std::span<float> values);

// What training changes, and where that goes in the model.
struct TrainedConstants {
  std::vector<Parameter> parameters;  // What the optimizer sees. Its weights are these in turn.
  std::vector<Parameter> holders;     // The model's constants that change with them.
  // For each element of the holders in turn, the weight that it is, or kNone if it is frozen. Empty
  // if the holders are the parameters.
  std::vector<int> weights;
};

// Makes a parameter of each view, beside the `whole` constants, and has the graph compute from it
// the constants that hold its elements. An element that lies in several of those thus stays one
// weight. A view loses the elements that the graph lacks, that train already or that are in a
// `frozen` view. Everything that changes is widened.
Result<TrainedConstants> TrainViews(Graph& graph, std::vector<Parameter> whole,
                                    std::span<const Tensor> views,
                                    std::span<const Tensor> frozen = {});

// For each parameter, how many of its elements are in any of the views.
std::vector<std::size_t> CountElementsIn(std::span<const Tensor> views, const Graph& graph,
                                         std::span<const Parameter> parameters);

// The weight that each element of the view is, given the graph from before TrainViews. Empty unless
// all of them train.
std::vector<int> WeightsOfView(const Graph& graph, const TrainedConstants& trained,
                               const Tensor& view);

// The values of the holders in turn, given the same graph.
Result<std::vector<float>> ValuesOfHolders(const Graph& graph, const TrainedConstants& trained,
                                           std::span<const float> weights);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_FILE_TENSORS_H_
