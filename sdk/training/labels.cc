#include "sdk/training/labels.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "ops/loss/losses.h"

namespace rondo {
namespace {

Status OutsideTheClasses(std::int32_t label, int classes) {
  return InvalidArgument("label %d is outside the model's %d classes", static_cast<int>(label),
                         classes);
}

int LargestOf(const float* row, int columns) {
  return static_cast<int>(std::max_element(row, row + columns) - row);
}

}  // namespace

Status TallyLabels(Loss loss, const float* logits, const void* targets, int rows, int columns,
                   Tally& tally) {
  const bool binary = loss == Loss::kBinaryCrossEntropy;
  for (int row = 0; row < rows; ++row) {
    int truth = 0;
    if (loss == Loss::kSparseCrossEntropy) {
      truth = static_cast<const std::int32_t*>(targets)[row];
      if (truth == kUnlabelled) continue;
      if (truth < 0 || truth >= columns) return OutsideTheClasses(truth, columns);
    } else {
      const float* const y = static_cast<const float*>(targets) + row * columns;
      if (*y == kUnlabelled) continue;
      if (binary && (*y < 0 || *y > 1)) {
        return InvalidArgument("target %d is outside the binary cross-entropy's range of 0 to 1",
                               row);
      }
      truth = binary ? static_cast<int>(*y > 0.5F) : LargestOf(y, columns);
    }
    ++tally.predictions;
    if (logits == nullptr) continue;
    const int predicted =
        binary ? static_cast<int>(logits[row] > 0) : LargestOf(logits + row * columns, columns);
    tally.correct += truth == predicted ? 1 : 0;
    if (!tally.confusion.empty()) ++tally.confusion[truth * ClassCount(loss, columns) + predicted];
  }
  return {};
}

Status CheckCtcLabels(std::span<const std::int32_t> labels, int steps, int classes) {
  int count = 0;
  int repeats = 0;
  for (int i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] == kUnlabelled) continue;
    if (labels[i] == 0)
      return InvalidArgument("a label is 0, which is CTC's blank; count from 1, and pad with -1");
    if (labels[i] < 0 || labels[i] >= classes) return OutsideTheClasses(labels[i], classes);
    if (count++ != i) return InvalidArgument("a label follows the padding of -1");
    repeats += i > 0 && labels[i] == labels[i - 1] ? 1 : 0;
  }
  if (count + repeats <= steps) return {};
  return InvalidArgument(
      "its %d labels need %d steps, with a blank between equal ones, but the output has %d", count,
      count + repeats, steps);
}

std::vector<float> WeightsFromCounts(std::span<const double> counts) {
  const double mean =
      std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
  std::vector<float> weights;
  for (const double count : counts)
    weights.push_back(count > 0 ? static_cast<float>(mean / count) : 1);
  return weights;
}

Result<std::vector<float>> BalancedClassWeights(std::span<const std::int32_t> labels, int classes) {
  if (classes < 2) return InvalidArgument("got %d classes, expected 2 or more", classes);
  std::vector<double> counts(classes);
  for (const std::int32_t label : labels) {
    if (label == kUnlabelled) continue;
    if (label < 0 || label >= classes) return OutsideTheClasses(label, classes);
    ++counts[label];
  }
  return WeightsFromCounts(counts);
}

}  // namespace rondo
