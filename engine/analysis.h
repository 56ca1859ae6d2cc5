// What can be known about a canonical graph without running it, from engine/trials.h.

#ifndef RONDO_ENGINE_ANALYSIS_H_
#define RONDO_ENGINE_ANALYSIS_H_

#include <vector>

#include "engine/op.h"

namespace rondo {

struct Trials;

struct Facts {
  // Indexed like Graph::tensors: type, shape, dynamic axes, and `data` for whatever folds, which
  // includes weights that the graph computes from constants. Inside a loop, only what is the same
  // in every trip folds. Dynamic axes have trial sizes here, above 1 and unequal where the graph
  // admits that, so that neither a batch nor a time axis passes for something else.
  std::vector<Tensor> tensors;
  // Whether `data`, or the shape that goes with it, changes with the size of a dynamic axis.
  std::vector<bool> varies;
};

Result<Facts> Analyze(const Graph& graph, OpSet ops);

// By tensor. Being an output of a block counts as one reader.
std::vector<int> CountReaders(const Graph& graph);

// Writes each computed tensor's type, example shape and dynamic axes into the graph.
Status InferShapes(Graph& graph, OpSet ops);
// The same from trials that have been run.
void NoteShapes(Graph& graph, const Trials& trials);

// Whether inferring the shapes did not reach the node. Nothing about it can then be trusted.
bool IsUnchecked(const Graph& graph, const Node& node);
// Infers them in the arms that are never taken too, which a saved file keeps. What is invalid at
// all sizes stays unchecked.
Status CheckUntakenArms(Graph& graph, OpSet ops);

// Example sizes for the axes that a file leaves open (Port::unsettled_axes), in the order to try.
// The last two hold whole frames of 10 ms at the usual sample rates, and any small factor.
inline constexpr int kGuessedSizes[] = {16, 64, 256, 1, 512, 1024, 4096, 16384, 9600, 8820};

// Changes those axes' example sizes to the first guess with which the graph is valid.
Status GuessUnsettledAxes(Graph& graph, OpSet ops);

}  // namespace rondo

#endif  // RONDO_ENGINE_ANALYSIS_H_
