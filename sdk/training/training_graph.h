// The graph that a trainer runs: samples in, and the values that its losses take out.

#ifndef RONDO_SDK_TRAINING_TRAINING_GRAPH_H_
#define RONDO_SDK_TRAINING_TRAINING_GRAPH_H_

#include <vector>

#include "passes/canonical/file_tensors.h"
#include "rondo/trainer_options.h"

namespace rondo {

// An output that has a loss. One sample's part of it is [rows,columns].
struct LossOutput {
  int model_output = 0;
  Loss loss = Loss::kMse;
  int rows = 0;
  int columns = 0;
  int rows_per_step = 0;  // With variable lengths, if the output has steps. Otherwise 0.
  int target = -1;        // Its index among the targets, if it has one.
};

struct TrainingGraph {
  Model model;  // As in Trainable.
  TrainedConstants trainable;
  // Specialised. Its inputs are the model's, the lengths if any, and the variables. Its outputs are
  // those of `outputs`, then the variables.
  Graph graph;
  int samples_per_call = 1;
  int max_length = 0;              // 0 without variable lengths.
  std::vector<TensorInfo> inputs;  // Of one sample.
  std::vector<TensorInfo> targets;
  std::vector<LossOutput> outputs;
  std::string
      calls_id;  // With `state`, its pairs and the outputs that end a sample, for checkpoints.
};

Result<TrainingGraph> BuildTrainingGraph(const Model& model, const TrainerOptions& options);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_TRAINING_GRAPH_H_
