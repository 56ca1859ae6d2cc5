// Adaptation: fits to each fold's complement, scores every share of the way on the fold, and then
// fits to all the examples and goes as far as the evidence supports.
//
// A Learner has these. Each that returns bool says whether it could.
//
//   std::span<float> weights();
//   std::span<const float> shipped();            // Their values as shipped.
//   void WeightsChanged();
//   void ResetOptimizer();
//   bool Read(std::uint32_t index, Example& example);
//   // Fetches each sample of the batch, runs it, and has the batch judge it.
//   bool Score(Batch& batch);
//   // The same with dropout, and then one update at this place in a schedule of `length` steps. A
//   // gradient that is not finite is passed over.
//   bool Step(Batch& batch, std::uint32_t position, std::uint32_t length);

#ifndef RONDO_OPTIM_ADAPT_PROCEDURE_H_
#define RONDO_OPTIM_ADAPT_PROCEDURE_H_

#include "optim/adapt/batch.h"
#include "optim/adapt/evidence.h"

namespace rondo::adapt {

// A fit takes so many steps, or so many passes over the examples if that is more.
inline constexpr std::uint32_t kClassifierSteps = 240;
inline constexpr std::uint32_t kOtherSteps = 80;
inline constexpr std::uint32_t kPasses = 4;
// The places of a batch for the owner's examples. A classifier's others are for what it must keep.
inline constexpr int kOwnedSlots = 10;
inline constexpr int kOtherSlots = 6;
inline constexpr int kNewSlots = 6;
inline constexpr int kSlotsBesideNew = 5;
// What a reminder weighs if the owner has shown its class, and so may want it changed.
inline constexpr float kShownWeight = 0.3F;
// The most noise for Variation::Vary.
inline constexpr float kNoise = 1.0F;
// No further fold is needed once so many examples have been held out.
inline constexpr std::uint32_t kEnoughHeldOut = 200;
inline constexpr std::uint32_t kFewestExamples = 3;
// A model is sure of another class if its logit is this far ahead.
inline constexpr float kSureMargin = 3.0F;
// The most of the way that is gone while a class has no example.
inline constexpr float kUnshownLimit = 0.75F;
// How far past the prior it may go while a class has only one.
inline constexpr float kSingleLeeway = 0.25F;
// The prior for a fit of all the weights to new classes, whose last part costs the old ones most.
inline constexpr float kGrowingPrior = 0.75F;

template <class Learner>
class Procedure {
 public:
  // `workspace` has WorkspaceBytes for all the examples.
  Procedure(const Task& task, Learner& learner, const Counts& counts, std::uint64_t seed,
            Workspace workspace)
      : task_(task),
        learner_(learner),
        counts_(counts),
        random_(seed),
        batch_(task, counts.total(), workspace),
        roster_(batch_.roster()) {}

  // Leaves the learner with the adapted weights, and after a problem with the shipped ones.
  Report Run() {
    Shrink(0);
    if (!Adapt() && report_.problem == Problem::kNone) report_.problem = Problem::kLearner;
    if (report_.problem != Problem::kNone || report_.outcome != Outcome::kAdapted) Shrink(0);
    return report_;
  }

 private:
  bool Adapt() {
    if (!Enrol() || !AppraiseShipped() || !CountClasses()) return false;
    const bool grows = task_.new_classes > 0;
    if (!grows && distinct_ < kFewestExamples) return End(Outcome::kTooFewExamples);
    if (task_.classifies() && report_.accuracy_before == 1) return End(Outcome::kNothingToGain);
    // A model that is mostly right has only fine distinctions to learn, which noise would blur.
    batch_.set_noise(kNoise * Prior() * Prior());
    if ((task_.classifies() && !FindReminders()) || !CrossValidate()) return false;

    int mark = task_.classifies() ? evidence_.ChooseForClassifier(Prior(), ShareLimit())
                                  : evidence_.ChooseByLoss();
    if (task_.classifies() && !grows && !evidence_.BeatsChance(0, task_.classes) &&
        !evidence_.BeatsChance(mark, task_.classes))
      mark = 0;
    if (mark == 0) return End(Outcome::kNoEvidence);

    for (std::uint32_t i = 0; i < counts_.owned; ++i) report_.doubted += roster_[i].doubted ? 1 : 0;
    if (!Fit(kNoFold)) return false;
    report_.share = static_cast<float>(mark) / kMarks;
    Shrink(report_.share);
    report_.loss_before = evidence_.loss(0);
    report_.loss_after = evidence_.loss(mark);
    report_.accuracy_before = evidence_.accuracy(0);
    report_.accuracy_after = evidence_.accuracy(mark);
    return End(Outcome::kAdapted);
  }

  bool End(Outcome outcome) {
    report_.outcome = outcome;
    return true;
  }
  bool Fail(Problem problem, std::uint32_t example = 0, int value = 0) {
    report_ = {problem, example, value};
    return false;
  }

  // Keeps this share of the weights' distance from the shipped ones.
  void Shrink(float share) {
    const std::span<const float> shipped = learner_.shipped();
    const std::span<float> weights = learner_.weights();
    for (std::size_t i = 0; i < weights.size(); ++i)
      weights[i] = share == 0 ? shipped[i] : shipped[i] + share * (weights[i] - shipped[i]);
    learner_.WeightsChanged();
  }

  // The old classes' logits are then exactly as shipped.
  void RestoreAllButNewRows() {
    const std::span<const float> shipped = learner_.shipped();
    std::size_t next = 0;
    const auto restore_until = [&](std::size_t end) {
      std::copy(shipped.data() + next, shipped.data() + end, learner_.weights().data() + next);
    };
    for (const WeightRange& rows : task_.new_rows) {
      if (rows.count == 0) continue;
      restore_until(rows.first);
      next = rows.first + rows.count;
    }
    restore_until(shipped.size());
    learner_.WeightsChanged();
  }

  bool Enrol() {
    roster_.Start(counts_);
    batch_.variation().Forget();
    for (std::uint32_t i = 0; i < counts_.total(); ++i) {
      Example example;
      if (!learner_.Read(i, example)) return false;
      const std::span<const std::int32_t> labels = batch_.ReadLabels(0, example);
      for (const int label : labels) {
        if (label < kNoLabel || label >= task_.classes)
          return Fail(Problem::kLabelOutOfRange, i, label);
      }
      roster_.Enrol(i, example, labels);
      if (task_.classifies()) batch_.variation().Observe(example);
    }
    batch_.variation().Settle();
    report_.examples = roster_.labelled();
    return report_.examples > 0 || Fail(Problem::kNoLabels);
  }

  bool CountClasses() {
    roster_.FindCopies();
    for (const auto pass : {&Roster::Count, &Roster::Place}) {
      for (std::uint32_t i = 0; i < counts_.total(); ++i) {
        Example example;
        if (!learner_.Read(i, example)) return false;
        (roster_.*pass)(i, batch_.ReadLabels(0, example));
      }
    }
    for (std::uint32_t i = 0; i < counts_.owned; ++i)
      distinct_ += roster_[i].label != kNoLabel && !roster_.is_copy(i) ? 1 : 0;
    for (int c = 0; c < task_.classes; ++c) {
      const Roster::Class& one = roster_.classes()[c];
      // What the old classes share moves only if every fold can test each of them.
      only_new_rows_ |=
          task_.new_classes > 0 && !roster_.is_new(c) && one.owned + one.kept < kMostFolds;
      const bool is_shown = one.owned > 0;
      if (!is_shown && roster_.is_new(c)) return Fail(Problem::kNewClassUnshown, 0, c);
      report_.classes_shown += is_shown ? 1 : 0;
    }
    return true;
  }

  // Scores the draws that draw_of(i, draw) accepts, for each i below `count`, and calls take(slot).
  template <class DrawOf, class Take>
  bool Score(std::uint32_t count, DrawOf draw_of, Take take) {
    for (std::uint32_t i = 0; i < count;) {
      batch_.Clear();
      for (Draw draw = {}; i < count && batch_.size() < kBatch; ++i) {
        if (draw_of(i, draw)) batch_.Add(draw);
      }
      if (batch_.size() > 0 && !learner_.Score(batch_)) return false;
      for (int slot = 0; slot < batch_.size(); ++slot) take(slot);
    }
    return true;
  }

  // Calls take(index, verdict, weight) for each labelled example of the fold. Before the examples
  // are divided, all are of kNoFold.
  template <class Take>
  bool AppraiseFold(int fold, Take take) {
    return Score(
        counts_.total(),
        [&](std::uint32_t i, Draw& draw) {
          draw = {Draw::kAppraise, i};
          return roster_[i].label != kNoLabel && roster_[i].fold == fold;
        },
        [&](int slot) {
          take(batch_.draw(slot).index, batch_.verdict(slot), batch_.draw(slot).weight);
        });
  }

  bool AppraiseShipped() {
    Evidence shipped;
    const bool scored =
        AppraiseFold(kNoFold, [&](std::uint32_t i, const Verdict& verdict, float weight) {
          if (!std::isfinite(verdict.loss) && report_.problem == Problem::kNone)
            Fail(Problem::kNotFinite, i);
          roster_[i].before = task_.classifies() ? verdict.credit : verdict.loss;
          roster_[i].disputed = verdict.margin < -kSureMargin;
          if (i < counts_.owned) shipped.Add(0, {verdict, 0, weight});
        });
    report_.loss_before = report_.loss_after = shipped.loss(0);
    report_.accuracy_before = report_.accuracy_after = shipped.accuracy(0);
    return scored && report_.problem == Problem::kNone;
  }

  bool FindReminders() {
    Reminders& reminders = batch_.reminders();
    reminders.Clear();
    const auto try_one = [&](std::uint32_t, Draw& draw) {
      draw = {.use = Draw::kTry, .seed = static_cast<std::uint32_t>(random_.Next())};
      return true;
    };
    bool scored =
        Score(kCandidates * std::clamp(task_.old_classes(), 6, 64), try_one, [&](int slot) {
          for (int c = 0; c < task_.old_classes(); ++c)
            reminders.Offer(c, batch_.draw(slot).seed, batch_.probabilities(slot)[c]);
        });
    for (int c = 0; scored && c < task_.old_classes(); ++c) {
      const auto record = [&](std::uint32_t i, Draw& draw) {
        draw = {Draw::kRecord, reminders.first(c) + i, reminders.seed(reminders.first(c) + i)};
        return true;
      };
      scored = Score(reminders.count(c), record, [](int) {});
    }
    return scored;
  }

  bool CrossValidate() {
    folds_ = static_cast<int>(std::min<std::uint32_t>(kMostFolds, distinct_));
    roster_.Divide(folds_);
    // The examples to keep count as much as the owner's, however many they are.
    const float kept_weight = static_cast<float>(report_.examples) /
                              static_cast<float>(std::max(counts_.kept, report_.examples));
    for (int fold = 0; fold < folds_ && evidence_.count() < kEnoughHeldOut; ++fold) {
      if (!Fit(fold)) return false;
      ++report_.folds;
      for (int mark = kMarks; mark >= 0; --mark) {
        if (mark < kMarks) Shrink(static_cast<float>(mark) / static_cast<float>(mark + 1));
        const auto take = [&](std::uint32_t i, const Verdict& verdict, float weight) {
          Roster::Entry& entry = roster_[i];
          const std::uint32_t owned = roster_.classes()[entry.label].owned;
          Evidence::Trial trial{verdict,
                                task_.classifies()
                                    ? verdict.credit - entry.before
                                    : Evidence::RelativeGain(entry.before, verdict.loss),
                                weight,
                                roster_.is_copy(i),
                                task_.classifies() && owned == 1,
                                task_.new_classes > 0 && !roster_.is_new(entry.label)};
          if (i >= counts_.owned) {
            trial.weight *= kept_weight * Emphasis(entry.label);
            return evidence_.AddKept(mark, trial);
          }
          evidence_.Add(mark, trial);
          if (mark != kMarks) return;
          held_out_weight_ += weight;
          if (trial.is_alone || roster_.is_new(entry.label)) return;
          if (!entry.disputed || verdict.margin >= -kSureMargin) return;
          doubted_weight_ += weight;
          entry.doubted = owned >= kMostFolds;  // A class keeps enough to have shown what it is.
        };
        if (!AppraiseFold(fold, take)) return false;
        if (only_new_rows_ && !AppraiseReminders(fold, mark)) return false;
      }
    }
    return true;
  }

  // They stand in for held-out examples of the old classes.
  bool AppraiseReminders(int fold, int mark) {
    const Reminders& reminders = batch_.reminders();
    for (int c = 0; c < task_.old_classes(); ++c) {
      const auto held_out = [&](std::uint32_t k, Draw& draw) {
        const std::uint32_t i = reminders.first(c) + k;
        draw = {Draw::kRecall, i, reminders.seed(i)};
        return IsHeldOut(i, fold) && reminders.is_sure(i);
      };
      const auto take = [&](int slot) {
        const auto parts = static_cast<float>(reminders.count(c) * task_.old_classes());
        evidence_.AddReminder(mark, batch_.verdict(slot), 1 / parts);
      };
      if (!Score(reminders.count(c), held_out, take)) return false;
    }
    return true;
  }
  bool IsHeldOut(std::uint32_t reminder, int fold) const {
    return only_new_rows_ && static_cast<int>(reminder) % folds_ == fold;
  }

  float Need() const {
    const float doubted = doubted_weight_ > 0 ? doubted_weight_ / held_out_weight_ : 0;
    return Evidence::Need(report_.accuracy_before, doubted, distinct_);
  }
  float Prior() const {
    if (task_.new_classes > 0) return only_new_rows_ ? 1 : kGrowingPrior;
    return std::min(Need(), 1.0F);
  }

  // Of what keeps this class as it was.
  float Emphasis(int label) const {
    return task_.classifies() && roster_.classes()[label].owned > 0 ? kShownWeight : 1;
  }

  // No held-out example can show harm to a class that has none, and hardly to a class with one. The
  // better the shipped model and the more such classes, the more there is to lose.
  float ShareLimit() const {
    int seen = 0;
    int single = 0;
    for (const Roster::Class& one : roster_.classes()) {
      seen += one.owned + one.kept > 0 ? 1 : 0;
      single += one.owned + one.kept == 1 ? 1 : 0;
    }
    if (task_.new_classes > 0 || (seen == task_.classes && single == 0)) return 1;
    const float need = Need();
    if (seen == task_.classes) return need + kSingleLeeway;
    const float limit = need * std::min(need, 1.0F) *
                        std::sqrt(static_cast<float>(seen) / static_cast<float>(task_.classes));
    return std::min(limit, kUnshownLimit) + 0.5F / kMarks;  // To the nearest mark.
  }

  // Which kinds of examples a fit has. Sets the offsets.
  struct Supply {
    bool old_classes = false;
    bool new_classes = false;
    bool kept = false;
  };
  bool Survey(int held_out, Supply& supply) {
    const std::span<float> offsets = roster_.offsets();
    std::fill(offsets.begin(), offsets.end(), 0.0F);
    for (std::uint32_t i = 0; i < counts_.total(); ++i) {
      if (!roster_.Teaches(i, held_out)) continue;
      (i >= counts_.owned                 ? supply.kept
       : roster_.is_new(roster_[i].label) ? supply.new_classes
                                          : supply.old_classes) = true;
      if (i >= counts_.owned || !task_.classifies()) continue;
      Example example;
      if (!learner_.Read(i, example)) return false;
      for (const int label : batch_.ReadLabels(0, example)) {
        if (label != kNoLabel) offsets[label] += roster_.WeightOf(i, example);
      }
    }
    if (task_.classifies()) roster_.TakeLogarithms();
    return true;
  }

  // Adds something that keeps a class as it was: mostly an example to keep if it has any, and
  // otherwise a reminder.
  void AddReplay(int held_out) {
    int c = 0;
    do {
      c = static_cast<int>(random_.Below(task_.old_classes()));
    } while (random_.Uniform(0, 1) > Emphasis(c));
    const std::uint32_t kept = roster_.classes()[c].kept;
    // Each try finds one with a chance of kept / counts_.kept.
    for (std::uint32_t tries = kept > 0 ? 2 * counts_.kept / kept : 0; tries > 0; --tries) {
      const std::uint32_t i = counts_.owned + random_.Below(counts_.kept);
      if (roster_[i].label == c && roster_.Teaches(i, held_out))
        return batch_.Add(
            {Draw::kLearn, i, static_cast<std::uint32_t>(random_.Next()), Emphasis(c)});
    }
    const Reminders& reminders = batch_.reminders();
    if (reminders.count(c) == 0) return;
    const std::uint32_t i = reminders.first(c) + random_.Below(reminders.count(c));
    if (!IsHeldOut(i, held_out)) batch_.Add({Draw::kRemind, i, reminders.seed(i), Emphasis(c)});
  }

  // Goes the whole way from the shipped weights, which the learner has.
  bool Fit(int held_out) {
    Supply supply;
    if (!Survey(held_out, supply)) return false;
    if (!supply.old_classes && !supply.new_classes) return true;
    const int full = task_.classifies() ? kOwnedSlots : kOtherSlots;
    const int new_slots = supply.new_classes ? kNewSlots : 0;
    const int old_slots = !supply.old_classes ? 0 : supply.new_classes ? kSlotsBesideNew : full;
    const std::uint32_t steps =
        std::max(task_.classifies() ? kClassifierSteps : kOtherSteps, distinct_ / full * kPasses);
    Dealer old_examples(counts_.owned, random_.Next());
    Dealer new_examples(counts_.owned, random_.Next());
    Dealer kept_examples(counts_.kept, random_.Next());
    const auto deal = [&](Dealer& dealer, int slots, std::uint32_t first, bool is_new) {
      for (int slot = 0; slot < slots; ++slot) {
        const std::uint32_t i = first + dealer.Next([&](std::uint32_t k) {
          return roster_.Teaches(first + k, held_out) &&
                 roster_.is_new(roster_[first + k].label) == is_new;
        });
        batch_.Add({Draw::kLearn, i, static_cast<std::uint32_t>(random_.Next()), 1,
                    roster_.offsets().data()});
      }
    };
    learner_.ResetOptimizer();
    for (std::uint32_t step = 0; step < steps; ++step, ++report_.steps) {
      batch_.Clear();
      deal(old_examples, old_slots, 0, false);
      deal(new_examples, new_slots, 0, true);
      if (!task_.classifies() && supply.kept)
        deal(kept_examples, kOtherSlots, counts_.owned, false);
      for (int slot = batch_.size(); task_.classifies() && slot < kBatch; ++slot)
        AddReplay(held_out);
      if (!learner_.Step(batch_, step, steps)) return false;
      if (only_new_rows_) RestoreAllButNewRows();
    }
    return true;
  }

  const Task& task_;
  Learner& learner_;
  Counts counts_;
  Random random_;
  Batch batch_;
  Roster& roster_;
  Evidence evidence_;
  Report report_;
  std::uint32_t distinct_ = 0;  // Of the owner's labelled examples.
  float held_out_weight_ = 0;
  float doubted_weight_ = 0;  // Of those held out.
  int folds_ = 0;
  bool only_new_rows_ = false;
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_PROCEDURE_H_
