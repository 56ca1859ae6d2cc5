// What TrainerOptions::state does to the training graph. Without that option, each step here leaves
// everything as it is.

#ifndef RONDO_SDK_TRAINING_ACROSS_CALLS_H_
#define RONDO_SDK_TRAINING_ACROSS_CALLS_H_

#include <span>
#include <string>
#include <vector>

#include "passes/state/calls.h"
#include "rondo/trainer_options.h"
#include "sdk/model_access.h"

namespace rondo {

class AcrossCalls {
 public:
  // Makes variables of the paired ports of `canonical`, which is `model`'s graph.
  static Result<AcrossCalls> Start(Graph& canonical, const TrainerOptions& options,
                                   const Model& model);

  int count() const { return sequence_.calls; }  // Of a sample's calls, or 0 without `state`.
  // Tells apart the ways in which one model can be taken through the same samples.
  const std::string& id() const { return id_; }
  // Each input's shape for one call of one sample, or none for the model's own.
  std::span<const Shape> call_samples() const { return call_samples_; }
  // An input's shape for a whole sample, from that.
  Shape WithCalls(std::size_t input, const Shape& call_sample) const;
  bool IsLastOnly(int model_output) const { return last_only_[model_output]; }

  // ScanOverCalls, which also adds the lengths. `model_outputs` tells which of the model's outputs
  // each of the graph's is.
  Status Wrap(Graph& graph, std::span<const int> model_outputs, std::span<Shape> shapes) const;

 private:
  CallSequence sequence_;
  std::string id_;
  std::vector<Shape> call_samples_;
  std::vector<bool> last_only_;
  InferencePass optimize_ = nullptr;
};

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_ACROSS_CALLS_H_
