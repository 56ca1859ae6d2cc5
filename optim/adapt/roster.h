// The examples by class and by fold, and which of them a fit draws.

#ifndef RONDO_OPTIM_ADAPT_ROSTER_H_
#define RONDO_OPTIM_ADAPT_ROSTER_H_

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/permutation.h"
#include "optim/adapt/logits.h"

namespace rondo::adapt {

inline constexpr int kMostFolds = 5;
inline constexpr int kNoFold = kMostFolds;
// How often a class without examples counts as seen, beside the commonest.
inline constexpr float kUnseen = 1e-3F;
// The least for a class with examples to keep, which stand up for it.
inline constexpr float kKept = 0.3F;

class Roster {
 public:
  struct Entry {
    std::int32_t label;  // Its commonest, or a new one. 0 without classes, and kNoLabel for none.
    float before;        // The shipped model's credit, or else its loss.
    std::uint8_t fold;
    bool disputed;  // The shipped model is sure of another class.
    bool doubted;   // And so is the fit that had not seen it.
  };
  struct Class {
    std::uint32_t owned;
    std::uint32_t kept;
    std::uint32_t tally;  // Scratch.
    std::uint32_t start;
  };

  Roster(const Task& task, std::size_t max_examples, Workspace& workspace)
      : task_(task),
        classes_(workspace.Take<Class>(std::max(task.classes, 1))),
        offsets_(workspace.Take<float>(task.classes)),
        entries_(workspace.Take<Entry>(max_examples)) {}

  Entry& operator[](std::uint32_t index) const { return entries_[index]; }
  std::span<Class> classes() const { return classes_; }
  const Counts& counts() const { return counts_; }
  bool is_new(int label) const { return task_.new_classes > 0 && label >= task_.old_classes(); }

  void Start(const Counts& counts) {
    counts_ = counts;
    std::fill(classes_.begin(), classes_.end(), Class{});
  }

  // `labels` are in range. A task without classes has none.
  void Enrol(std::uint32_t index, std::span<const std::int32_t> labels, float weight) {
    const auto standing = [&](int c) { return std::pair(is_new(c), classes_[c].tally); };
    int commonest = task_.classifies() ? kNoLabel : 0;
    for (const int label : labels) {
      if (label == kNoLabel) continue;
      ++classes_[label].tally;
      if (commonest == kNoLabel || standing(label) > standing(commonest)) commonest = label;
    }
    for (const int label : labels) classes_[std::max(label, 0)].tally = 0;
    if (weight == 0) commonest = kNoLabel;
    entries_[index] = {.label = commonest, .fold = kNoFold};
    if (commonest == kNoLabel) return;
    ++(index < counts_.owned ? classes_[commonest].owned : classes_[commonest].kept);
  }

  // Each class is cut into runs, one for each fold. Neighbours in a recording are much alike, and
  // would flatter a fit that had seen one and was tested on the next.
  void Divide(int folds) {
    for (const bool kept : {false, true}) {
      std::uint32_t start = 0;
      for (Class& one : classes_) {
        one.tally = 0;
        one.start = start;
        start += std::min<std::uint32_t>(kept ? one.kept : one.owned, folds);
      }
      for (Entry& entry :
           kept ? entries_.subspan(counts_.owned, counts_.kept) : entries_.first(counts_.owned)) {
        if (entry.label == kNoLabel) continue;
        Class& one = classes_[entry.label];
        const std::uint64_t size = kept ? one.kept : one.owned;
        const std::uint64_t run = one.tally++ * std::min<std::uint64_t>(size, folds) / size;
        entry.fold = static_cast<std::uint8_t>((one.start + run) % folds);
      }
    }
  }

  // Whether a fit that holds out this fold learns from the example.
  bool Teaches(std::uint32_t index, int held_out) const {
    const Entry& entry = entries_[index];
    return entry.label != kNoLabel && entry.fold != held_out &&
           !(entry.doubted && held_out == kNoFold);
  }

  // A fit adds the logarithm of how often it sees each class to that class's logit. The model then
  // need not learn that a class is rare here, or absent (Menon et al., 2021).
  std::span<float> offsets() const { return offsets_; }
  void TakeLogarithms() const {
    const float most = std::max(*std::max_element(offsets_.begin(), offsets_.end()), 1e-9F);
    for (std::size_t c = 0; c < offsets_.size(); ++c)
      offsets_[c] =
          std::log(std::max(offsets_[c] / most, classes_[c].kept > 0 ? kKept : 0) + kUnseen);
  }

 private:
  const Task& task_;
  std::span<Class> classes_;
  std::span<float> offsets_;
  std::span<Entry> entries_;
  Counts counts_;
};

// Deals the numbers below `size` that pass a test, in a new order each time round. Some must pass.
class Dealer {
 public:
  Dealer(std::uint32_t size, std::uint64_t seed) : random_(seed), size_(size), next_(size) {}

  template <class Test>
  std::uint32_t Next(Test passes) {
    while (true) {
      if (next_ == size_) {
        order_ = Permutation(size_, random_.Next());
        next_ = 0;
      }
      const auto index = static_cast<std::uint32_t>(order_[next_++]);
      if (passes(index)) return index;
    }
  }

 private:
  Random random_;
  Permutation order_;
  std::uint32_t size_;
  std::uint32_t next_;
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_ROSTER_H_
