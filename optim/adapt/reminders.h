// What the shipped model takes for each of its classes: the remixes (variation.h) of which it is
// surest, with its logits for them. They stand in for the data that it was trained on.

#ifndef RONDO_OPTIM_ADAPT_REMINDERS_H_
#define RONDO_OPTIM_ADAPT_REMINDERS_H_

#include <algorithm>

#include "optim/adapt/task.h"

namespace rondo::adapt {

// For each class, so many remixes are tried, and at most so many kept.
inline constexpr int kCandidates = 256;
inline constexpr int kMostReminders = 64;
inline constexpr int kFewestReminders = 4;
// One that gets less than this probability may well be no more of its class than of any other.
inline constexpr float kSureReminder = 0.9F;
// Their logits take about this many floats, unless the fewest need more.
inline constexpr int kReminderFloats = 6400;

class Reminders {
 public:
  Reminders(const Task& task, Workspace& workspace)
      : width_(std::size_t{1} * task.rows * task.columns()),
        per_class_(std::clamp<std::size_t>(
            kReminderFloats / std::max<std::size_t>(width_ * task.old_classes(), 1),
            kFewestReminders, kMostReminders)),
        entries_(workspace.Take<Entry>(per_class_ * task.old_classes())),
        logits_(workspace.Take<float>(per_class_ * task.old_classes() * width_)) {}

  void Clear() { std::fill(entries_.begin(), entries_.end(), Entry{0, -1}); }

  // A class's entries stay in order, the surest first. A probability that is NaN is passed over.
  void Offer(int c, std::uint32_t seed, float probability) {
    Entry* const first = &entries_[c * per_class_];
    Entry* at = first + per_class_ - 1;
    if (!(probability > at->probability)) return;
    for (; at != first && at[-1].probability < probability; --at) *at = at[-1];
    *at = {seed, probability};
  }

  // Those that are of use are the first so many from first(c) on.
  std::uint32_t first(int c) const { return static_cast<std::uint32_t>(c * per_class_); }
  std::uint32_t count(int c) const {
    std::uint32_t count = 0;
    for (const Entry& entry : entries_.subspan(first(c), per_class_)) {
      const bool is_needed = count < static_cast<std::uint32_t>(kFewestReminders);
      count += entry.probability > 0.4F || (is_needed && entry.probability >= 0) ? 1 : 0;
    }
    return count;
  }
  bool is_sure(std::uint32_t index) const { return entries_[index].probability > kSureReminder; }
  std::uint32_t seed(std::uint32_t index) const { return entries_[index].seed; }
  float* logits(std::uint32_t index) const { return &logits_[index * width_]; }

 private:
  struct Entry {
    std::uint32_t seed;
    float probability;
  };

  std::size_t width_;
  std::size_t per_class_;
  std::span<Entry> entries_;
  std::span<float> logits_;
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_REMINDERS_H_
