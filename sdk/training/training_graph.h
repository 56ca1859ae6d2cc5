// The graph that a trainer runs: samples and targets in, and their losses out.

#ifndef RONDO_SDK_TRAINING_TRAINING_GRAPH_H_
#define RONDO_SDK_TRAINING_TRAINING_GRAPH_H_

#include <string>
#include <vector>

#include "passes/canonical/file_tensors.h"
#include "rondo/trainer_options.h"
#include "sdk/training/labels.h"

namespace rondo {

// An output that has a loss. One sample's part of it is [rows,columns].
struct LossOutput {
  int model_output = 0;
  Loss loss = Loss::kMse;
  std::string name;
  Shape shape;  // Of one sample.
  int rows = 0;
  int columns = 0;
  int rows_per_step = 0;  // With variable lengths, if the output has steps. Otherwise 0.
  int target = -1;        // Its index among the targets, if it has one.
};

struct TrainingGraph {
  // Whether the graph gives the logits of the first of `outputs`, for the accuracy.
  bool has_logits() const { return IsCrossEntropy(outputs[0].loss); }
  std::size_t first_state_output() const { return outputs.size() + (has_logits() ? 1 : 0); }

  Model model;  // As in Trainable.
  TrainedConstants trainable;
  // Specialised. Its inputs are the model's, any lengths, the targets, any key for dropout and the
  // variables. For each of `outputs` it gives the samples' losses, or for a custom loss the values.
  // Any logits and the variables follow.
  Graph graph;
  int samples_per_call = 1;
  int max_length = 0;              // 0 without variable lengths.
  std::vector<TensorInfo> inputs;  // Of one sample.
  std::vector<TensorInfo> targets;
  std::vector<LossOutput> outputs;
  // With `state`, its pairs and the outputs that end a sample, for checkpoints.
  std::string calls_id;
  // With a rank, for each of `trainable.parameters`: its frozen values if an adapter is in its
  // place.
  std::vector<Bytes> adapted;
  bool has_dropout = false;
  bool has_teacher = false;
  std::size_t reserved_bytes = 0;  // Of the arena, for whoever drives the trainer.
};

Result<TrainingGraph> BuildTrainingGraph(const Model& model, const TrainerOptions& options);

// The values of `trainable.parameters`, from those of the graph's, which has adapters.
std::vector<float> MergedWeights(const TrainingGraph& training, std::span<const TensorInfo> infos,
                                 std::span<const float> weights);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_TRAINING_GRAPH_H_
