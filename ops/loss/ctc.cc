// CTC_LOSS: for each sample, -log of the probability of all paths through softmax(z) that spell its
// labels once repeats and blanks are dropped, over the number of labels. Class 0 is the blank, and
// the first -1 ends the labels. Labels that no path spells give infinity.
//
// A path is in one of 2 L + 1 states: a blank, the first label, a blank, and so on. In logarithms,
//
//   alpha[t][s]  the paths that reach state s at step t, with that step's probability
//   beta[t][s]   the ways to finish from there, without it
//
// The slope by z[t][c] is softmax(z[t])[c], less the share of the paths that give c at step t.

#include <cmath>
#include <limits>

#include "ops/define_op.h"
#include "ops/loss/losses.h"

namespace rondo {
namespace {

template <class T>
struct CtcLoss : LossOp<T> {
  using Params = typename LossOp<T>::Params;
  static constexpr T kNever = -std::numeric_limits<T>::infinity();

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(CtcLoss::InferLosses(context, 1));
    const std::size_t labels = context.input(LossInput::kTargets).shape.size();
    if (labels % context.attributes<LossAttributes>().samples != 0) return CtcLoss::Misfit();
    return context.ExpectType(LossInput::kTargets, DType::kInt32);
  }

  // The scratch has each step's log(sum(exp(z))), then alpha: for every step if there is a
  // backward, and otherwise for the latest. Beta takes one row more.
  static Status Prepare(PrepareContext& context, Params& params) {
    RONDO_TRY(LossOp<T>::Prepare(context, params));
    const std::size_t rows = context.has_backward() ? params.rows + 1 : 1;
    const std::size_t table =
        SaturatingMultiply(rows, 2 * std::min(params.targets, params.rows) + 1);
    params.scratch = context.AddBuffer(
        BufferKind::kScratch, SaturatingMultiply(SaturatingAdd(table, params.rows), sizeof(T)));
    return {};
  }
#endif  // RONDO_COMPILER

  static T LogSum(T a, T b, T c) {
    const T top = std::max({a, b, c});
    if (top == kNever) return a + b + c;  // Which keeps a NaN.
    return top + std::log(std::exp(a - top) + std::exp(b - top) + std::exp(c - top));
  }

  struct Lattice {
    int ClassOf(int state) const { return state % 2 == 0 ? 0 : labels[state / 2]; }
    // Whether a path may come from two states before, which skips a blank.
    bool SkipsTo(int state) const {
      return state >= 2 && state < states && ClassOf(state) != ClassOf(state - 2);
    }
    T Emission(int step, int state) const {
      return z[step * columns + ClassOf(state)] - log_sums[step];
    }

    const T* z;
    const std::int32_t* labels;
    const T* log_sums;
    int steps;
    int columns;
    int states;
  };

  // Returns the log probability of the labels. With a pitch of 0, each row replaces the one before.
  static T FillAlpha(const Lattice& lattice, T* alpha, std::size_t pitch) {
    const int states = lattice.states;
    for (int s = 0; s < states; ++s) alpha[s] = s < 2 ? lattice.Emission(0, s) : kNever;
    for (int step = 1; step < lattice.steps; ++step, alpha += pitch) {
      for (int s = states - 1; s >= 0; --s) {
        alpha[pitch + s] =
            lattice.Emission(step, s) + LogSum(alpha[s], s >= 1 ? alpha[s - 1] : kNever,
                                               lattice.SkipsTo(s) ? alpha[s - 2] : kNever);
      }
    }
    return LogSum(alpha[states - 1], states > 1 ? alpha[states - 2] : kNever, kNever);
  }

  static void FillSlopes(const Lattice& lattice, const T* alpha, T* beta, T likelihood, T scale,
                         T* slopes) {
    const int states = lattice.states;
    for (int s = 0; s < states; ++s) beta[s] = s >= states - 2 ? 0 : kNever;
    for (int step = lattice.steps - 1; step >= 0; --step) {
      const int at = step * lattice.columns;
      const T* const reached = alpha + static_cast<std::size_t>(step) * states;
      for (int c = 0; c < lattice.columns; ++c)
        slopes[at + c] = scale * std::exp(lattice.z[at + c] - lattice.log_sums[step]);
      for (int s = 0; s < states; ++s) {
        slopes[at + lattice.ClassOf(s)] -= scale * std::exp(reached[s] + beta[s] - likelihood);
        beta[s] += lattice.Emission(step, s);
      }
      for (int s = 0; s < states; ++s) {
        beta[s] = LogSum(beta[s], s + 1 < states ? beta[s + 1] : kNever,
                         lattice.SkipsTo(s + 2) ? beta[s + 2] : kNever);
      }
    }
  }

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int columns = params.loss.columns;
    T* const log_sums = frame.buffer<T>(params.scratch);
    T* const alpha = log_sums + params.rows;
    CtcLoss::ForEachSample(frame, [&](const T* z, int first, int steps, T* slopes) -> T {
      const auto* labels = frame.input<std::int32_t>(LossInput::kTargets) + first;
      int count = 0;
      for (; count < params.targets && labels[count] != kUnlabelled; ++count) {
        if (labels[count] < 1 || labels[count] >= columns) return -kNever;
      }
      if (count > steps) return -kNever;
      if (steps == 0) return 0;
      for (int step = 0; step < steps; ++step) {
        const T* const row = z + step * columns;
        const T top = *std::max_element(row, row + columns);
        T sum = 0;
        for (int c = 0; c < columns; ++c) sum += std::exp(row[c] - top);
        log_sums[step] = top + std::log(sum);
      }
      const Lattice lattice{z, labels, log_sums, steps, columns, 2 * count + 1};
      const std::size_t pitch = slopes != nullptr ? lattice.states : 0;
      const T likelihood = FillAlpha(lattice, alpha, pitch);
      const T scale = T{1} / static_cast<T>(std::max(count, 1));
      if (slopes != nullptr)
        FillSlopes(lattice, alpha, alpha + steps * pitch, likelihood, scale, slopes);
      return -likelihood * scale;
    });
  }
};

}  // namespace

RONDO_DEFINE_OP(CtcLoss, CtcLoss);

}  // namespace rondo
