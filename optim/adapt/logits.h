// What adaptation computes from a classifier's logits.

#ifndef RONDO_OPTIM_ADAPT_LOGITS_H_
#define RONDO_OPTIM_ADAPT_LOGITS_H_

#include <algorithm>
#include <cmath>
#include <limits>

#include "optim/adapt/task.h"

namespace rondo::adapt {

inline constexpr int kNoLabel = -1;

// A row's label as the targets have it, which may be out of range.
inline int LabelOf(const Task& task, const void* targets, int row) {
  if (task.labels == Labels::kIndices) return static_cast<const std::int32_t*>(targets)[row];
  const float* const y = static_cast<const float*>(targets) + row * task.columns();
  if (*y == kNoLabel) return kNoLabel;
  if (task.labels == Labels::kRows)
    return static_cast<int>(std::max_element(y, y + task.classes) - y);
  return *y >= 0 && *y <= 1 ? static_cast<int>(*y > 0.5F) : task.classes;
}

// softmax((z + offsets) / temperature) for one row. A binary classifier's first logit is 0.
class Softmax {
 public:
  Softmax(const Task& task, const float* z, float temperature = 1, const float* offsets = nullptr)
      : z_(z), offsets_(offsets), first_(task.classes - task.columns()), scale_(1 / temperature) {
    for (int c = 0; c < task.classes; ++c) log_sum_ = std::max(log_sum_, logit(c));
    float sum = 0;
    for (int c = 0; c < task.classes; ++c) sum += (*this)[c];
    log_sum_ += std::log(sum);
  }

  float logit(int c) const {
    return ((c < first_ ? 0 : z_[c - first_]) + (offsets_ != nullptr ? offsets_[c] : 0)) * scale_;
  }
  float log(int c) const { return logit(c) - log_sum_; }
  float operator[](int c) const { return std::exp(log(c)); }

 private:
  const float* z_;
  const float* offsets_;
  int first_;  // The first class that has a column.
  float scale_;
  float log_sum_ = -std::numeric_limits<float>::infinity();
};

// How a model did on one example. Each is a mean over its labelled rows.
struct Verdict {
  float loss = 0;
  float right = 0;
  // `right` with its step smoothed, so that a few examples say more. Unlike the loss it is bounded,
  // and so a wrong label cannot make a timid model look the better one.
  float credit = 0;
  float rank = 0;    // The share of the other classes that beat the label.
  float margin = 0;  // Of the label's logit over the best other one.
};

inline Verdict Appraise(const Task& task, std::span<const float> logits,
                        std::span<const std::int32_t> labels) {
  Verdict sum;
  float rows = 0;
  for (std::size_t row = 0; row < logits.size() / task.columns(); ++row) {
    const int label = labels[row];
    if (label == kNoLabel) continue;
    const Softmax p(task, &logits[row * task.columns()]);
    float margin = std::numeric_limits<float>::max();
    int ahead = 0;
    for (int c = 0; c < task.classes; ++c) {
      if (c == label) continue;
      margin = std::min(margin, p.logit(label) - p.logit(c));
      ahead += p.logit(c) > p.logit(label) || (p.logit(c) == p.logit(label) && c < label) ? 1 : 0;
    }
    sum.loss -= p.log(label);
    sum.right += ahead == 0 ? 1 : 0;
    sum.credit += 1 / (1 + std::exp(std::min(-2 * margin, 30.0F)));
    sum.rank += static_cast<float>(ahead) / static_cast<float>(task.classes - 1);
    sum.margin += margin;
    ++rows;
  }
  rows = std::max(rows, 1.0F);
  return {sum.loss / rows, sum.right / rows, sum.credit / rows, sum.rank / rows, sum.margin / rows};
}

// The share of the rows in which a model picks the class that its teacher did.
inline float Agreement(const Task& task, std::span<const float> logits, const float* taught) {
  const std::size_t columns = task.columns(), rows = logits.size() / columns;
  const auto pick = [&](const float* z) { return std::max_element(z, z + columns) - z; };
  float same = 0;
  for (std::size_t at = 0; at < logits.size(); at += columns)
    same += pick(&logits[at]) == pick(taught + at) ? 1 : 0;
  return same / static_cast<float>(rows);
}

// Adds the slope of the mean cross-entropy, with the offsets added to the logits of the rows whose
// label is no new class.
inline void AddLabelSlopes(const Task& task, std::span<const float> logits,
                           std::span<const std::int32_t> labels, const float* offsets, float weight,
                           std::span<float> slopes) {
  const int columns = task.columns(), first = task.classes - columns;
  labels = labels.first(logits.size() / columns);
  const auto labelled = std::count_if(labels.begin(), labels.end(), [](int y) { return y >= 0; });
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] == kNoLabel) continue;
    const Softmax p(task, &logits[row * columns], 1,
                    labels[row] < task.old_classes() ? offsets : nullptr);
    for (int c = first; c < task.classes; ++c) {
      slopes[row * columns + c - first] +=
          weight / static_cast<float>(labelled) * (p[c] - (c == labels[row] ? 1.0F : 0.0F));
    }
  }
}

// The same for T^2 times the cross-entropy with a teacher's logits, both at the temperature T.
inline void AddTeacherSlopes(const Task& task, std::span<const float> logits, const float* taught,
                             float temperature, float weight, std::span<float> slopes) {
  const int columns = task.columns(), first = task.classes - columns;
  const std::size_t rows = logits.size() / columns;
  for (std::size_t at = 0; at < logits.size(); at += columns) {
    const Softmax p(task, &logits[at], temperature), q(task, taught + at, temperature);
    for (int c = first; c < task.classes; ++c)
      slopes[at + c - first] += weight * temperature / static_cast<float>(rows) * (p[c] - q[c]);
  }
}

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_LOGITS_H_
