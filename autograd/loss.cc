#include "autograd/loss.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace rondo {
namespace {

void Count(Tally& tally, std::ptrdiff_t truth, std::ptrdiff_t predicted, int classes) {
  ++tally.predictions;
  tally.correct += truth == predicted ? 1 : 0;
  if (!tally.confusion.empty()) ++tally.confusion[truth * classes + predicted];
}

// One row, against `label` if `y` is null. Its gradient is softmax(z) sum(y) - y.
template <class T>
T CrossEntropy(const T* z, const T* y, int label, int columns, T scale, T* gradient, Tally& tally) {
  const T* const top = std::max_element(z, z + columns);
  Count(tally, y != nullptr ? std::max_element(y, y + columns) - y : label, top - z, columns);
  T sum = 0;
  for (int i = 0; i < columns; ++i) sum += std::exp(z[i] - *top);
  const T log_sum = std::log(sum);
  const auto target = [&](int i) { return y != nullptr ? y[i] : T{i == label ? T{1} : T{0}}; };
  T loss = 0;
  T mass = 0;
  for (int i = 0; i < columns; ++i) {
    // A class that is ruled out by a logit of minus infinity costs nothing unless it is the target.
    if (target(i) != 0) loss += target(i) * (log_sum - (z[i] - *top));
    mass += target(i);
  }
  for (int i = 0; gradient != nullptr && i < columns; ++i)
    gradient[i] += scale * (std::exp(z[i] - *top) / sum * mass - target(i));
  return loss;
}

// One element: the loss, and its slope.
template <class T>
std::pair<T, T> ElementLoss(LossKind kind, T z, T y) {
  const T error = z - y;
  if (kind == LossKind::kMse) return {error * error, 2 * error};
  if (kind == LossKind::kMae) return {std::abs(error), error > 0 ? 1 : error < 0 ? -1 : 0};
  const T small = std::exp(-std::abs(z));
  return {std::max(z, T{0}) - z * y + std::log1p(small), (z >= 0 ? 1 : small) / (1 + small) - y};
}

}  // namespace

int ClassCount(LossKind kind, int columns) {
  if (kind == LossKind::kMse || kind == LossKind::kMae) return 0;
  return kind == LossKind::kBinaryCrossEntropy ? 2 : columns;
}

template <class T>
Result<T> ComputeLoss(LossKind kind, const T* z, const void* targets, int rows, int columns,
                      T* gradient, Tally& tally) {
  const auto* y = static_cast<const T*>(targets);
  const bool sparse = kind == LossKind::kSparseCrossEntropy;
  const bool by_rows = sparse || kind == LossKind::kCrossEntropy;
  const int terms = by_rows ? rows : rows * columns;
  const T scale = T{1} / static_cast<T>(terms);
  double sum = 0;
  for (int i = 0; i < terms; ++i) {
    if (by_rows) {
      const int label = sparse ? static_cast<const std::int32_t*>(targets)[i] : 0;
      if (label < 0 || label >= columns)
        return InvalidArgument("label %d is outside the model's %d classes", label, columns);
      const int at = i * columns;
      sum += CrossEntropy(z + at, sparse ? nullptr : y + at, label, columns, scale,
                          gradient != nullptr ? gradient + at : nullptr, tally);
      continue;
    }
    if (kind == LossKind::kBinaryCrossEntropy) {
      if (y[i] < 0 || y[i] > 1)
        return InvalidArgument("target %d is outside the binary cross-entropy's range of 0 to 1",
                               i);
      Count(tally, y[i] > T{0.5} ? 1 : 0, z[i] > 0 ? 1 : 0, 2);
    }
    const auto [loss, slope] = ElementLoss(kind, z[i], y[i]);
    sum += loss;
    if (gradient != nullptr) gradient[i] += scale * slope;
  }
  return static_cast<T>(sum) * scale;
}

template Result<float> ComputeLoss(LossKind, const float*, const void*, int, int, float*, Tally&);
template Result<double> ComputeLoss(LossKind, const double*, const void*, int, int, double*,
                                    Tally&);

}  // namespace rondo
