#include "sdk/training/labels.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "engine/executor.h"

namespace rondo {
namespace {

Status OutsideTheClasses(std::int32_t label, int classes) {
  return StatusOf({Fault::kLabelOutOfRange, label, classes});
}

}  // namespace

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
