// The built-in losses, with their gradients.

#ifndef RONDO_AUTOGRAD_LOSS_H_
#define RONDO_AUTOGRAD_LOSS_H_

#include <cstdint>
#include <span>

#include "rondo/status.h"

namespace rondo {

// With z the logits or outputs, y the targets and s the sigmoid:
enum class LossKind : std::uint8_t {
  kSparseCrossEntropy,  // -log softmax(z)[y] for each row; y is int32
  kCrossEntropy,        // -sum y log softmax(z) for each row
  kBinaryCrossEntropy,  // -y log s(z) - (1 - y) log(1 - s(z)) for each element
  kMse,                 // (z - y)^2
  kMae,                 // |z - y|
};

// What a classifier got right. A row, or for the binary loss an element, is one prediction.
struct Tally {
  std::size_t correct = 0;
  std::size_t predictions = 0;
  std::span<std::uint32_t> confusion;  // Empty, or [true class, predicted class].
};

// The classes of a loss over rows of `columns`; 0 for a regression.
int ClassCount(LossKind kind, int columns);

// The mean loss of one sample's z [rows,columns]. Adds its gradient by z to `gradient`, unless
// that is null. T is float or double.
template <class T>
Result<T> ComputeLoss(LossKind kind, const T* z, const void* targets, int rows, int columns,
                      T* gradient, Tally& tally);

}  // namespace rondo

#endif  // RONDO_AUTOGRAD_LOSS_H_
