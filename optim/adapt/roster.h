// The examples by class and by fold, and which of them a fit draws.

#ifndef RONDO_OPTIM_ADAPT_ROSTER_H_
#define RONDO_OPTIM_ADAPT_ROSTER_H_

#include <algorithm>
#include <array>
#include <cmath>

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
    std::int32_t label;      // Its rarest, or a new one. 0 without classes, and kNoLabel for none.
    float before;            // The shipped model's credit, or else its loss.
    std::uint32_t original;  // The first example that is the same. Until FindCopies, a digest.
    std::uint8_t fold;
    bool disputed;  // The shipped model is sure of another class.
    bool doubted;   // And so is the fit that had not seen it.
  };
  struct Class {
    std::uint32_t owned;  // The distinct examples that have it in any row.
    std::uint32_t kept;
    std::uint32_t tally;  // Scratch.
    std::uint32_t size;
    std::uint32_t start;
  };

  Roster(const Task& task, std::size_t max_examples, Workspace& workspace)
      : task_(task),
        classes_(workspace.Take<Class>(std::max(task.classes, 1))),
        offsets_(workspace.Take<float>(task.classes)),
        entries_(workspace.Take<Entry>(max_examples)),
        order_(workspace.Take<std::uint32_t>(max_examples)) {}

  Entry& operator[](std::uint32_t index) const { return entries_[index]; }
  std::span<Class> classes() const { return classes_; }
  const Counts& counts() const { return counts_; }
  bool is_new(int label) const { return task_.new_classes > 0 && label >= task_.old_classes(); }

  bool is_copy(std::uint32_t index) const { return entries_[index].original != index; }
  // Only the ratios of the weights count: the owner's have the mean 1, and so have those to keep.
  float WeightOf(std::uint32_t index, const Example& example) const {
    return example.weight / mean_weights_[index >= counts_.owned];
  }

  // Start, Enrol each example, give each its `before`, FindCopies, Count each, and Place each.
  void Start(const Counts& counts) {
    counts_ = counts;
    labelled_ = {};
    std::fill(classes_.begin(), classes_.end(), Class{});
  }

  // `labels` are in range. A task without classes has none.
  void Enrol(std::uint32_t index, const Example& example, std::span<const std::int32_t> labels) {
    int label = task_.classifies() ? kNoLabel : 0;
    for (const int one : labels) label = std::max(label, one);
    if (example.weight == 0) label = kNoLabel;
    entries_[index] = {.label = label, .original = Digest(example), .fold = kNoFold};
    if (label == kNoLabel) return;
    float& mean = mean_weights_[index >= counts_.owned];
    const std::uint32_t count = ++labelled_[index >= counts_.owned];
    mean = count == 1 ? example.weight : mean + (example.weight - mean) / static_cast<float>(count);
  }
  std::uint32_t labelled() const { return labelled_[0]; }  // Of the owner's, with the copies.

  // Examples with the same first input are the same, unless their labels or the shipped model tell
  // them apart, as it does by their other inputs.
  void FindCopies() {
    const std::span<std::uint32_t> order = order_.first(counts_.total());
    for (std::uint32_t i = 0; i < order.size(); ++i) order[i] = i;
    const auto precedes = [&](std::uint32_t a, std::uint32_t b) {
      const Entry &one = entries_[a], &other = entries_[b];
      if (one.original != other.original) return one.original < other.original;
      return one.label != other.label ? one.label < other.label : a < b;
    };
    std::make_heap(order.begin(), order.end(), precedes);  // Less code than std::sort.
    std::sort_heap(order.begin(), order.end(), precedes);
    Entry first = {.label = kNoLabel};
    std::uint32_t original = 0;
    for (const std::uint32_t i : order) {
      Entry& entry = entries_[i];
      if (entry.label == kNoLabel || entry.label != first.label ||
          entry.original != first.original ||
          std::abs(entry.before - first.before) > 1e-3F * std::abs(first.before)) {
        first = entry;
        original = i;
      }
      entry.original = original;
    }
  }

  void Count(std::uint32_t index, std::span<const std::int32_t> labels) {
    if (entries_[index].label == kNoLabel || is_copy(index)) return;
    const auto count = [&](Class& one) {
      if (one.tally != index + 1) ++(index < counts_.owned ? one.owned : one.kept);
      one.tally = index + 1;
    };
    count(classes_[entries_[index].label]);
    for (const int label : labels) {
      if (label != kNoLabel) count(classes_[label]);
    }
  }

  // An example with many labels stands for the one that most needs it.
  void Place(std::uint32_t index, std::span<const std::int32_t> labels) {
    std::int32_t& rarest = entries_[index].label;
    const auto size = [&](int c) { return classes_[c].owned + classes_[c].kept; };
    for (const int label : labels) {
      if (rarest != kNoLabel && label != kNoLabel && is_new(label) == is_new(rarest) &&
          size(label) < size(rarest))
        rarest = label;
    }
  }

  // Each class is cut into runs, one for each fold. Neighbours in a recording are much alike, and
  // would flatter a fit that had seen one and was tested on the next. A copy goes with its
  // original.
  void Divide(int folds) {
    for (const bool kept : {false, true}) {
      const std::uint32_t first = kept ? counts_.owned : 0;
      const std::uint32_t end = kept ? counts_.total() : counts_.owned;
      for (Class& one : classes_) one.tally = one.size = 0;
      for (std::uint32_t i = first; i < end; ++i) {
        if (entries_[i].label != kNoLabel && !is_copy(i)) ++classes_[entries_[i].label].size;
      }
      std::uint32_t start = 0;
      for (Class& one : classes_) {
        one.start = start;
        start += std::min<std::uint32_t>(one.size, folds);
      }
      for (std::uint32_t i = first; i < end; ++i) {
        Entry& entry = entries_[i];
        entry.fold = entries_[entry.original].fold;
        if (entry.label == kNoLabel || is_copy(i)) continue;
        Class& one = classes_[entry.label];
        const std::uint64_t run = one.tally++ * std::min<std::uint64_t>(one.size, folds) / one.size;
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
  // FNV-1a, of the steps of the first input that count.
  std::uint32_t Digest(const Example& example) const {
    const Series& series = task_.series;
    const int steps = example.length > 0 ? std::min(example.length, series.steps) : series.steps;
    const std::size_t step_bytes = std::size_t{1} * series.inner * series.element_bytes;
    std::uint32_t digest = 2166136261U;
    for (int outer = 0; outer < series.outer; ++outer) {
      const auto* bytes =
          static_cast<const std::uint8_t*>(example.x) + step_bytes * series.steps * outer;
      for (std::size_t i = 0; i < step_bytes * steps; ++i) digest = (digest ^ bytes[i]) * 16777619U;
    }
    return digest;
  }

  const Task& task_;
  std::span<Class> classes_;
  std::span<float> offsets_;
  std::span<Entry> entries_;
  std::span<std::uint32_t> order_;  // Scratch.
  Counts counts_;
  // Of the owner's examples, and of those to keep.
  std::array<std::uint32_t, 2> labelled_ = {};
  std::array<float, 2> mean_weights_ = {1, 1};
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
