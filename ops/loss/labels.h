// What a cross-entropy's labels must be, and how many of them a classifier gets right.

#ifndef RONDO_OPS_LOSS_LABELS_H_
#define RONDO_OPS_LOSS_LABELS_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "engine/runtime/fault.h"
#include "ops/loss/losses.h"

namespace rondo {

// A row, or for the binary loss an element, is one prediction if it has a label.
struct Tally {
  std::size_t correct = 0;
  std::size_t predictions = 0;
  std::span<std::uint32_t> confusion;  // Empty, or [true class, predicted class].
};

// Checks one sample's targets, and adds them to the tally. `logits` is [rows,columns], or null to
// count the predictions alone.
inline Failure TallyLabels(LossKind kind, const float* logits, const void* targets, int rows,
                           int columns, Tally& tally) {
  const auto largest_of = [&](const float* row) {
    return static_cast<int>(std::max_element(row, row + columns) - row);
  };
  const bool binary = kind == LossKind::kBinaryCrossEntropy;
  for (int row = 0; row < rows; ++row) {
    int truth = 0;
    if (kind == LossKind::kSparseCrossEntropy) {
      truth = static_cast<const std::int32_t*>(targets)[row];
      if (truth == kUnlabelled) continue;
      if (truth < 0 || truth >= columns) return {Fault::kLabelOutOfRange, truth, columns};
    } else {
      const float* const y = static_cast<const float*>(targets) + row * columns;
      if (*y == kUnlabelled) continue;
      if (binary && (*y < 0 || *y > 1)) return {Fault::kTargetOutOfRange, row};
      truth = binary ? static_cast<int>(*y > 0.5F) : largest_of(y);
    }
    ++tally.predictions;
    if (logits == nullptr) continue;
    const int predicted =
        binary ? static_cast<int>(logits[row] > 0) : largest_of(logits + row * columns);
    tally.correct += truth == predicted ? 1 : 0;
    if (!tally.confusion.empty()) ++tally.confusion[truth * (binary ? 2 : columns) + predicted];
  }
  return {};
}

}  // namespace rondo

#endif  // RONDO_OPS_LOSS_LABELS_H_
