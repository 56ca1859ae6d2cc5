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
// For the sake of new classes, the old ones may lose this share of their held-out examples, and
// this of their held-out reminders, some of which look like the new examples that they are made of.
inline constexpr float kOldExamplesLost = 0.02F;
inline constexpr float kRemindersLost = 0.05F;

class Evidence {
 public:
  // A held-out example. `gain` is on the shipped model, from -1 to 1: in credit, or RelativeGain.
  struct Trial {
    Verdict verdict;
    float gain = 0;
    float weight = 1;
    bool is_copy = false;   // It weighs, but is no further evidence.
    bool is_alone = false;  // In its class. So the fit had none of that class, which says less.
    bool is_old = false;    // Its class is an old one, beside new ones.
  };

  void Add(int mark, const Trial& trial) {
    Sums& sums = sums_[mark];
    const float weight = trial.weight, gain = trial.is_alone ? trial.gain / 2 : trial.gain;
    sums.loss += weight * trial.verdict.loss;
    sums.right += weight * trial.verdict.right;
    sums.tested_right += trial.is_alone ? 0 : weight * trial.verdict.right;
    sums.rank += weight * trial.verdict.rank;
    sums.gain += weight * gain;
    sums.squared_gain += weight * gain * gain;
    AddOld(mark, trial);
    if (mark != 0) return;
    weight_ += weight;
    is_tested_ |= !trial.is_alone;
    count_ += trial.is_copy ? 0 : 1;
  }
  // An example to keep, whose weight is scaled to stand beside the owner's.
  void AddKept(int mark, const Trial& trial) {
    sums_[mark].kept_gain += trial.weight * trial.gain;
    sums_[mark].kept_loss += trial.weight * trial.verdict.loss;
    AddOld(mark, trial);
  }
  // A held-out reminder. All of them would weigh 1 together.
  void AddReminder(int mark, const Verdict& verdict, float weight) {
    sums_[mark].reminders_lost += weight * (1 - verdict.right);
  }

  // Wrong targets have large losses, and would outvote the rest for a model that hedges. By this
  // measure no example counts for more than another.
  static float RelativeGain(float before, float after) {
    return before == after ? 0 : (before - after) / (std::abs(before) + std::abs(after));
  }

  std::uint32_t count() const { return count_; }
  float loss(int mark) const { return sums_[mark].loss / weight_; }
  float accuracy(int mark) const { return sums_[mark].right / weight_; }

  // The share that the shipped model's errors alone speak for, which may be above 1. A fit to few
  // examples costs about the same whatever the model, and can only gain where it errs. `doubted` is
  // the share of the examples whose label looks wrong. One error may be the owner's in any case.
  static float Need(float accuracy, float doubted, std::uint32_t examples) {
    const float excused = std::max(doubted, 1 / static_cast<float>(examples));
    return std::max(kErrorLeverage * (1 - accuracy - excused), 0.0F);
  }

  // Held-out examples outweigh the prior as they grow in number. It alone speaks for a class with
  // one example, of which no fold can both learn and test.
  int ChooseForClassifier(float prior, float limit) const {
    return Best([&](int mark) {
      const float share = static_cast<float>(mark) / kMarks;
      // Less than a quarter of the way only tips the cases that are on the edge, either way.
      if (mark > 0 && (share > limit || share < 0.25F || !IsHarmless(mark)))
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

  // The mark with the highest gain that is sure at about 95%, by a paired t-test, of those at which
  // the loss falls too.
  int ChooseByLoss() const {
    const auto freedom = static_cast<float>(count_ - 1);
    return Best([&](int mark) {
      if (mark == 0) return 0.0F;
      if (!(sums_[mark].loss + sums_[mark].kept_loss < sums_[0].loss + sums_[0].kept_loss))
        return -std::numeric_limits<float>::infinity();
      const float mean = sums_[mark].gain / weight_;
      const float variance = std::max(sums_[mark].squared_gain / weight_ - mean * mean, 0.0F);
      return mean + sums_[mark].kept_gain / weight_ -
             (1.65F + 3 / freedom) * std::sqrt(variance / freedom);
    });
  }

 private:
  struct Sums {
    float loss = 0;
    float right = 0;
    float tested_right = 0;  // Without the examples that are alone.
    float rank = 0;
    float gain = 0;
    float squared_gain = 0;
    float kept_gain = 0;
    float kept_loss = 0;
    float old_right = 0;
    float reminders_lost = 0;
  };

  void AddOld(int mark, const Trial& trial) {
    if (!trial.is_old) return;
    sums_[mark].old_right += trial.weight * trial.verdict.right;
    if (mark == 0) old_weight_ += trial.weight;
  }

  // What no prior outweighs: accuracy must not fall or stay at 0, nor old classes pay for new ones.
  bool IsHarmless(int mark) const {
    const Sums &before = sums_[0], &after = sums_[mark];
    return (after.right > 0 || !is_tested_) && after.tested_right >= before.tested_right &&
           after.old_right >= before.old_right - kOldExamplesLost * old_weight_ &&
           after.reminders_lost <= kRemindersLost;
  }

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
  float old_weight_ = 0;
  std::uint32_t count_ = 0;
  bool is_tested_ = false;  // Some example is not alone.
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_EVIDENCE_H_
