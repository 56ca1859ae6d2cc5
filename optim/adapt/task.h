// What adaptation knows of a model, and what it reports. docs/adapt.md has the procedure.
//
// The code of this folder uses no heap and no strings, and sees the model only through a learner
// (procedure.h). So the SDK's trainer and a compiled model run the same text.

#ifndef RONDO_OPTIM_ADAPT_TASK_H_
#define RONDO_OPTIM_ADAPT_TASK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rondo::adapt {

// The most samples that a learner gets at once.
inline constexpr int kBatch = 16;

// A sample of the model's first input is [outer,steps,inner]. Its channels are the outer and inner
// positions together. Without a time axis it has one step.
struct Series {
  // Symbols select rows of a table, so they can be moved about but not computed on.
  enum Kind : std::uint8_t { kFloat32, kInt8, kUInt8, kInt16, kSymbols };

  constexpr int channels() const { return outer * inner; }
  constexpr int At(int step, int channel) const {
    return (channel / inner * steps + step) * inner + channel % inner;
  }
  constexpr std::size_t bytes() const {
    return std::size_t{1} * element_bytes * steps * channels();
  }

  Kind kind = kFloat32;
  int element_bytes = 4;
  int outer = 1;
  int steps = 1;
  int inner = 1;
};

// The form of a sample's first target.
enum class Labels : std::uint8_t {
  kNone,     // It is no classifier. The learner has the loss, and gives its value.
  kIndices,  // int32 [rows]. With this and the next, the learner gives logits [rows,classes].
  kRows,     // float32 [rows,classes], of which the largest counts.
  kBinary,   // float32 [rows]. The learner gives the second class's logits [rows].
};

struct WeightRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

struct Task {
  constexpr bool classifies() const { return labels != Labels::kNone; }
  constexpr int columns() const { return labels == Labels::kBinary ? 1 : classes; }
  constexpr int old_classes() const { return classes - new_classes; }

  Series series;
  Labels labels = Labels::kNone;
  int rows = 1;
  int rows_per_step = 0;  // If a sample's length says how many of them count.
  int classes = 0;        // With the new ones, which are the last.
  int new_classes = 0;
  // The weights that only the new classes' logits depend on, in order: their rows of the last layer
  // or of its adapter's `up`, their biases, and that adapter's `down`.
  std::array<WeightRange, 3> new_rows = {};
};

// Valid until the learner reads another.
struct Example {
  const void* x = nullptr;  // Of the first input,
  const void* y = nullptr;  // and of the first target.
  int length = 0;           // 0 without lengths.
  float weight = 1;
};

// The owner's examples come first, and then those to keep.
struct Counts {
  std::uint32_t total() const { return owned + kept; }

  std::uint32_t owned = 0;
  std::uint32_t kept = 0;
};

// These are the numbers of AdaptOutcome.
enum class Outcome : std::uint8_t { kAdapted, kNothingToGain, kTooFewExamples, kNoEvidence };

enum class Problem : std::uint8_t {
  kNone,
  kLearner,          // The learner knows what.
  kLabelOutOfRange,  // `example` has the label `value`.
  kNotFinite,        // The shipped model's loss on `example`.
  kNoLabels,
  kNewClassUnshown,  // Class `value` has no example.
};

struct Report {
  Problem problem = Problem::kNone;
  std::uint32_t example = 0;
  std::int32_t value = 0;

  // As in AdaptReport.
  Outcome outcome = Outcome::kNoEvidence;
  float share = 0;
  float loss_before = 0;
  float loss_after = 0;
  float accuracy_before = 0;
  float accuracy_after = 0;
  std::uint32_t examples = 0;
  std::uint32_t doubted = 0;
  int classes_shown = 0;
  int folds = 0;
  std::uint32_t steps = 0;
};

// Hands out the parts of a block that is aligned to 4 bytes. Without a block it only measures.
class Workspace {
 public:
  explicit Workspace(std::byte* start) : start_(start) {}

  template <class T>
  std::span<T> Take(std::size_t count) {
    static_assert(alignof(T) <= 4);
    const std::size_t offset = bytes_;
    bytes_ += (count * sizeof(T) + 3) / 4 * 4;
    return start_ != nullptr ? std::span(reinterpret_cast<T*>(start_ + offset), count)
                             : std::span<T>();
  }
  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* start_;
  std::size_t bytes_ = 0;
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_TASK_H_
