// The training settings that a Circle file can carry, as its CIRCLE_TRAINING metadata.
//
// The file says which operators train by their positions, which fusion changes. So the reader turns
// the positions into tensor names, which passes keep, and the writer works them out afresh.

#ifndef RONDO_LOADERS_CIRCLE_TRAINING_METADATA_H_
#define RONDO_LOADERS_CIRCLE_TRAINING_METADATA_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// A number that the file leaves out is 0.
struct TrainingMetadata {
  // Files hold these numbers.
  enum class Optimizer : std::uint8_t { kSgd = 0, kAdam = 1 };
  enum class Loss : std::uint8_t { kSparseCrossEntropy = 0, kCrossEntropy = 1, kMse = 2 };

  Optimizer optimizer = Optimizer::kSgd;
  float learning_rate = 0;
  float beta1 = 0;  // These three are Adam's.
  float beta2 = 0;
  float epsilon = 0;
  Loss loss = Loss::kSparseCrossEntropy;
  bool from_logits = false;
  int epochs = 0;
  int batch_size = 0;
  bool sum_reduction = false;  // The loss is summed over the batch rather than averaged.
  // One per entry of Graph::parameters. All are true if the file lists no operators.
  std::vector<bool> trainable;

  bool operator==(const TrainingMetadata& other) const = default;
};

// Empty if the graph has none.
Result<std::optional<TrainingMetadata>> ReadTrainingMetadata(const Graph& graph);

// Replaces the graph's metadata. An empty `trainable` means all. A file can only say that an
// operator trains, so after saving a layer is trainable as a whole if any parameter of it was.
void SetTrainingMetadata(Graph& graph, const TrainingMetadata& metadata);

}  // namespace rondo

#endif  // RONDO_LOADERS_CIRCLE_TRAINING_METADATA_H_
