// The guard: how far to go from the shipped weights, given how each share of the way did on
// examples that the fit had not seen.

#ifndef RONDO_OPTIM_ADAPT_EVIDENCE_H_
#define RONDO_OPTIM_ADAPT_EVIDENCE_H_

#include <algorithm>
#include <array>
#include <cmath>

#include "optim/adapt/logits.h"

namespace rondo::adapt {

// The way is tried at each of so many marks after its start.
inline constexpr int kMarks = 8;
// What the shipped model's errors say counts as much as this many held-out examples that change.
inline constexpr float kPriorStrength = 2.0F;
// A model that gets 1 / this of the examples wrong is expected to gain from the whole way.
inline constexpr float kErrorLeverage = 4.0F;
// In standard deviations. Labels that are pure chance pass once in a hundred times.
inline constexpr float kAboveChance = 2.33F;

class Evidence {
 public:
  // Of the owner's examples. `gain` is on the shipped model: in credit, or else in loss.
  struct Sums {
    float loss = 0;
    float right = 0;
    float rank = 0;
    float gain = 0;
    float squared_gain = 0;
    float kept_gain = 0;  // That of the examples to keep, scaled to stand beside it.
  };

  void Add(int mark, const Verdict& verdict, float gain, float weight) {
    Sums& sums = sums_[mark];
    sums.loss += weight * verdict.loss;
    sums.right += weight * verdict.right;
    sums.rank += weight * verdict.rank;
    sums.gain += weight * gain;
    sums.squared_gain += weight * gain * gain;
    if (mark != 0) return;
    weight_ += weight;
    ++count_;
  }
  void AddKept(int mark, float gain) { sums_[mark].kept_gain += gain; }

  std::uint32_t count() const { return count_; }
  float loss(int mark) const { return sums_[mark].loss / weight_; }
  float accuracy(int mark) const { return sums_[mark].right / weight_; }

  // The share that the shipped model's errors alone speak for, which may be above 1. A fit to few
  // examples costs about the same whatever the model, and can only gain where it errs. One error
  // may be the owner's.
  static float Need(float accuracy, std::uint32_t examples) {
    return std::max(kErrorLeverage * (1 - accuracy - 1 / static_cast<float>(examples)), 0.0F);
  }

  // Held-out examples outweigh the prior as they grow in number. It alone speaks for a class with
  // one example, of which no fold can both learn and test.
  int ChooseForClassifier(float prior, float limit) const {
    return Best([&](int mark) {
      const float share = static_cast<float>(mark) / kMarks;
      // Less than a quarter of the way only tips the cases that are on the edge, either way.
      if (share > limit || (mark > 0 && share < 0.25F))
        return -std::numeric_limits<float>::infinity();
      return (sums_[mark].gain + sums_[mark].kept_gain) * static_cast<float>(count_) / weight_ -
             kPriorStrength * (share - prior) * (share - prior);
    });
  }

  // Whether the model at this mark ranks the labels higher than chance would.
  bool BeatsChance(int mark, int classes) const {
    const float variance = static_cast<float>(classes + 1) / static_cast<float>(12 * (classes - 1));
    return 0.5F - sums_[mark].rank / weight_ >
           kAboveChance * std::sqrt(variance / static_cast<float>(count_));
  }

  // The mark with the highest gain in loss that is sure at about 95%, by a paired t-test.
  int ChooseByLoss() const {
    const auto freedom = static_cast<float>(count_ - 1);
    return Best([&](int mark) {
      const float mean = sums_[mark].gain / weight_;
      const float variance = std::max(sums_[mark].squared_gain / weight_ - mean * mean, 0.0F);
      return mean + sums_[mark].kept_gain / weight_ -
             (1.65F + 3 / freedom) * std::sqrt(variance / freedom);
    });
  }

 private:
  // The first of the best. A score that is NaN never is.
  template <class Score>
  int Best(Score score) const {
    int best = 0;
    for (int mark = 1; mark <= kMarks; ++mark) {
      if (std::isfinite(sums_[mark].loss) && score(mark) > score(best)) best = mark;
    }
    return best;
  }

  std::array<Sums, kMarks + 1> sums_ = {};
  float weight_ = 0;
  std::uint32_t count_ = 0;
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_EVIDENCE_H_
