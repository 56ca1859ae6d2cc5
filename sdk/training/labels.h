// What each loss asks of a sample's labels.

#ifndef RONDO_SDK_TRAINING_LABELS_H_
#define RONDO_SDK_TRAINING_LABELS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "ops/loss/labels.h"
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

// Of a loss from the sparse cross-entropy to Huber's.
constexpr LossKind KindOfLoss(Loss loss) {
  return static_cast<LossKind>(static_cast<int>(loss) -
                               static_cast<int>(Loss::kSparseCrossEntropy));
}
static_assert(KindOfLoss(Loss::kHuber) == LossKind::kHuber);

// The labels are classes other than the blank, then padding, and fit into so many steps.
Status CheckCtcLabels(std::span<const std::int32_t> labels, int steps, int classes);

// As BalancedClassWeights, from how often each class is the label.
std::vector<float> WeightsFromCounts(std::span<const double> counts);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_LABELS_H_
