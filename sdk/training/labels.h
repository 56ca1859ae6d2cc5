// What a sample's labels must be, and how many of them a classifier gets right.

#ifndef RONDO_SDK_TRAINING_LABELS_H_
#define RONDO_SDK_TRAINING_LABELS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "rondo/trainer_options.h"

namespace rondo {

// Whether the loss takes the last axis of an output for its classes.
constexpr bool HasClassAxis(Loss loss) {
  return loss == Loss::kSparseCrossEntropy || loss == Loss::kCrossEntropy || loss == Loss::kCtc;
}

constexpr bool IsCrossEntropy(Loss loss) {
  return loss >= Loss::kSparseCrossEntropy && loss <= Loss::kBinaryCrossEntropy;
}

// The classes of a cross-entropy over rows of `columns`; 0 for any other loss.
constexpr int ClassCount(Loss loss, int columns) {
  return loss == Loss::kBinaryCrossEntropy ? 2 : (IsCrossEntropy(loss) ? columns : 0);
}

// A row, or for the binary loss an element, is one prediction if it has a label.
struct Tally {
  std::size_t correct = 0;
  std::size_t predictions = 0;
  std::span<std::uint32_t> confusion;  // Empty, or [true class, predicted class].
};

// Checks one sample's targets for a cross-entropy, and adds them to the tally. `logits` is
// [rows,columns], or null to count the predictions alone.
Status TallyLabels(Loss loss, const float* logits, const void* targets, int rows, int columns,
                   Tally& tally);

// The labels are classes other than the blank, then padding, and fit into so many steps.
Status CheckCtcLabels(std::span<const std::int32_t> labels, int steps, int classes);

// As BalancedClassWeights, from how often each class is the label.
std::vector<float> WeightsFromCounts(std::span<const double> counts);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_LABELS_H_
