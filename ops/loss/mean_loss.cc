// LOSS: for each sample, the mean of a LossKind over its rows that have a label, or 0 without any.

#include <cmath>

#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/loss/losses.h"

namespace rondo {
namespace {

template <class T>
struct MeanLoss : LossOp<T> {
  using Params = typename LossOp<T>::Params;

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(MeanLoss::InferLosses(context, 2));
    if (!kChecksLossNodes) return {};
    const auto loss = context.attributes<LossAttributes>();
    const bool sparse = loss.kind == LossKind::kSparseCrossEntropy;
    const bool by_rows = loss.kind <= LossKind::kCrossEntropy;
    const auto size = static_cast<int>(context.input(LossInput::kValues).shape.size());
    if (!by_rows && loss.columns != 1) return MeanLoss::Misfit();
    RONDO_TRY(context.ExpectType(LossInput::kTargets, sparse ? DType::kInt32 : DType::kFloat32));
    RONDO_TRY(ExpectElements(context, LossInput::kTargets, sparse ? size / loss.columns : size));
    RONDO_TRY(context.ExpectType(LossInput::kClassWeights, DType::kFloat32));
    return context.ExpectShape(LossInput::kClassWeights, {by_rows ? loss.columns : 2});
  }
#endif  // RONDO_COMPILER

  // How much each class counts in a row's loss: t = w ((1 - smoothing) y + smoothing / classes).
  struct Emphasis {
    T operator()(int index, T y) const {
      return (kept * y + spread) * (weights != nullptr ? weights[index] : 1);
    }
    T kept;
    T spread;
    const T* weights;
  };

  // One row, against `label` if `y` is null. Its slope is softmax(z) sum(t) - t.
  static T CrossEntropy(const T* z, const T* y, int label, int columns, const Emphasis& emphasis,
                        T scale, T* slopes) {
    const T top = *std::max_element(z, z + columns);
    T sum = 0;
    for (int i = 0; i < columns; ++i) {
      const T power = std::exp(z[i] - top);
      if (slopes != nullptr) slopes[i] = power;
      sum += power;
    }
    const T log_sum = std::log(sum);
    const auto target = [&](int i) {
      return emphasis(i, y != nullptr ? y[i] : T{i == label ? T{1} : T{0}});
    };
    T loss = 0;
    T mass = 0;
    for (int i = 0; i < columns; ++i) {
      // A class that a logit of minus infinity rules out costs nothing unless it is the target.
      const T t = target(i);
      if (t != 0) loss += t * (log_sum - (z[i] - top));
      mass += t;
    }
    for (int i = 0; slopes != nullptr && i < columns; ++i)
      slopes[i] = scale * (slopes[i] / sum * mass - target(i));
    return loss;
  }

  struct Term {
    T loss;
    T slope;
  };

  // Of one element.
  static Term ElementLoss(LossKind kind, T z, T y, const Emphasis& emphasis) {
    const T error = z - y;
    if (kind == LossKind::kMse) return {error * error, 2 * error};
    if (kind == LossKind::kHuber && std::abs(error) < 1) return {error * error / 2, error};
    if (kind != LossKind::kBinaryCrossEntropy) {
      return {std::abs(error) - (kind == LossKind::kHuber ? T{0.5} : T{0}),
              error > 0 ? T{1} : (error < 0 ? T{-1} : T{0})};
    }
    const T yes = emphasis(1, y);
    const T mass = emphasis.weights != nullptr ? yes + emphasis(0, 1 - y) : 1;
    const T small = std::exp(-std::abs(z));
    return {mass * std::max(z, T{0}) - z * yes + mass * std::log1p(small),
            mass * (z >= 0 ? 1 : small) / (1 + small) - yes};
  }

  static void Forward(Frame& frame) {
    const LossAttributes& loss = frame.params<Params>().loss;
    const LossKind kind = loss.kind;
    const int columns = loss.columns;
    const bool sparse = kind == LossKind::kSparseCrossEntropy;
    const bool by_rows = kind <= LossKind::kCrossEntropy;
    const T smoothing = loss.smoothing;
    const Emphasis emphasis{1 - smoothing, smoothing / static_cast<T>(by_rows ? columns : 2),
                            frame.input<T>(LossInput::kClassWeights)};
    MeanLoss::ForEachSample(frame, [&](const T* z, int first, int rows, T* slopes) {
      const auto* labels = frame.input<std::int32_t>(LossInput::kTargets) + first;
      const T* y = sparse ? nullptr : frame.input<T>(LossInput::kTargets) + first;
      const bool has_labels = kind <= LossKind::kBinaryCrossEntropy;
      const auto counts = [&](int row) {
        return !has_labels ||
               (sparse ? labels[row] != kUnlabelled : y[row * columns] != kUnlabelled);
      };
      int terms = 0;
      for (int row = 0; row < rows; ++row) terms += counts(row) ? 1 : 0;
      const T scale = T{1} / static_cast<T>(std::max(terms, 1));
      // Neumaier's sum keeps the digits of many small terms, without doubles in firmware.
      T sum = 0;
      T lost = 0;
      const auto add = [&](T term) {
        const T next = sum + term;
        lost += std::abs(sum) >= std::abs(term) ? (sum - next) + term : (term - next) + sum;
        sum = next;
      };
      for (int row = 0; row < rows; ++row) {
        if (!counts(row)) continue;
        const int at = row * columns;
        if (by_rows) {
          add(CrossEntropy(z + at, sparse ? nullptr : y + at, sparse ? labels[row] : 0, columns,
                           emphasis, scale, slopes != nullptr ? slopes + at : nullptr));
          continue;
        }
        const auto [value, slope] = ElementLoss(kind, z[at], y[at], emphasis);
        add(value);
        if (slopes != nullptr) slopes[at] = scale * slope;
      }
      return (std::isfinite(sum) ? sum + lost : sum) * scale;
    });
  }
};

}  // namespace

RONDO_DEFINE_OP(Loss, MeanLoss);

}  // namespace rondo
