// The samples that a learner has in hand: where each comes from, and what becomes of its outputs.

#ifndef RONDO_OPTIM_ADAPT_BATCH_H_
#define RONDO_OPTIM_ADAPT_BATCH_H_

#include <array>

#include "optim/adapt/logits.h"
#include "optim/adapt/reminders.h"
#include "optim/adapt/roster.h"
#include "optim/adapt/variation.h"

namespace rondo::adapt {

// Of distillation from the shipped model.
inline constexpr float kTemperature = 2.0F;

struct Draw {
  enum Use : std::uint8_t {
    kAppraise,  // Example `index` as it is, for a verdict.
    kLearn,     // A variant of example `index`, with its labels.
    kTry,       // The remix of `seed`, for its probabilities.
    kRecord,    // Reminder `index`, for its logits.
    kRemind,    // Reminder `index`, with those logits as its target.
    kRecall,    // Reminder `index`, for a verdict on whether its class is still the same.
  };

  Use use;
  std::uint32_t index = 0;
  std::uint32_t seed = 0;
  float weight = 1;                // Fetch multiplies it by the example's own, as normalised.
  const float* offsets = nullptr;  // For kLearn.
};

class Batch {
 public:
  // The roster comes last in the workspace, as it alone grows with the examples.
  Batch(const Task& task, std::size_t max_examples, Workspace& workspace)
      : task_(task),
        variation_(task.classifies() ? task.series : Series{}, workspace),
        reminders_(task, workspace),
        labels_(workspace.Take<std::int32_t>(task.classifies() ? kBatch * task.rows : 0)),
        probabilities_(workspace.Take<float>(kBatch * task.classes)),
        roster_(task, max_examples, workspace) {}

  int size() const { return size_; }

  // Has the learner read a sample, and returns it with the first input to use. Any other input and
  // the targets are those that the learner read last. `x` is null if a read failed.
  template <class Learner>
  Example Fetch(int slot, Learner& learner) {
    Draw& draw = draws_[slot];
    Example example;
    if (draw.use >= Draw::kTry) {
      const auto read = [&](std::uint32_t index, Example& to) { return learner.Read(index, to); };
      example.x = variation_.Remix(draw.seed, roster_.counts().total(), read, example);
      return example;
    }
    if (!learner.Read(draw.index, example)) return {};
    example.weight = draw.weight *= roster_.WeightOf(draw.index, example);
    if (!task_.classifies()) return example;
    ReadLabels(slot, example);
    if (draw.use == Draw::kLearn)
      example.x = variation_.Vary(example, task_.rows == 1, noise_, draw.seed);
    return example;
  }

  // Takes a sample's logits, of the rows that count, and in a step adds to their slopes. Without
  // classes it takes the loss, and only when scoring. Threads may call it for different slots.
  void Judge(int slot, std::span<const float> values, std::span<float> slopes) {
    const Draw& draw = draws_[slot];
    switch (draw.use) {
      case Draw::kAppraise:
        verdicts_[slot] =
            task_.classifies() ? Appraise(task_, values, labels(slot)) : Verdict{values[0]};
        return;
      case Draw::kLearn:
        return AddLabelSlopes(task_, values, labels(slot), draw.offsets, draw.weight, slopes);
      case Draw::kTry:
        return AverageProbabilities(values, probabilities(slot));
      case Draw::kRecord:
        std::copy(values.begin(), values.end(), reminders_.logits(draw.index));
        return;
      case Draw::kRemind:
        return AddTeacherSlopes(task_, values, reminders_.logits(draw.index), kTemperature,
                                draw.weight, slopes);
      case Draw::kRecall:
        verdicts_[slot] = {.right = Agreement(task_, values, reminders_.logits(draw.index))};
    }
  }

  // The rest is for the procedure.
  void set_noise(float noise) { noise_ = noise; }
  void Clear() { size_ = 0; }
  void Add(const Draw& draw) { draws_[size_++] = draw; }
  const Draw& draw(int slot) const { return draws_[slot]; }
  const Verdict& verdict(int slot) const { return verdicts_[slot]; }
  std::span<float> probabilities(int slot) const {
    return probabilities_.subspan(slot * task_.classes, task_.classes);
  }
  // Those of the rows that count.
  std::span<const std::int32_t> ReadLabels(int slot, const Example& example) {
    if (!task_.classifies()) return {};
    const int rows = task_.rows_per_step > 0 ? task_.rows_per_step * example.length : task_.rows;
    for (int row = 0; row < rows; ++row) labels(slot)[row] = LabelOf(task_, example.y, row);
    return labels(slot).first(rows);
  }

  Variation& variation() { return variation_; }
  Reminders& reminders() { return reminders_; }
  Roster& roster() { return roster_; }

 private:
  std::span<std::int32_t> labels(int slot) const {
    return labels_.subspan(slot * task_.rows, task_.rows);
  }

  void AverageProbabilities(std::span<const float> logits, std::span<float> means) const {
    std::fill(means.begin(), means.end(), 0.0F);
    const std::size_t rows = logits.size() / task_.columns();
    for (std::size_t row = 0; row < rows; ++row) {
      const Softmax p(task_, &logits[row * task_.columns()]);
      for (int c = 0; c < task_.classes; ++c) means[c] += p[c] / static_cast<float>(rows);
    }
  }

  const Task& task_;
  Variation variation_;
  Reminders reminders_;
  std::span<std::int32_t> labels_;  // [kBatch,rows]
  std::span<float> probabilities_;  // [kBatch,classes]
  Roster roster_;
  std::array<Draw, kBatch> draws_ = {};
  std::array<Verdict, kBatch> verdicts_;
  float noise_ = 0;  // Of the variants.
  int size_ = 0;
};

inline std::size_t WorkspaceBytes(const Task& task, std::size_t max_examples) {
  Workspace measure(nullptr);
  const Batch batch(task, max_examples, measure);
  return measure.bytes();
}

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_BATCH_H_
