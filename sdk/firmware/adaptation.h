// The procedure of optim/adapt/, on a compiled training program.

#ifndef RONDO_SDK_FIRMWARE_ADAPTATION_H_
#define RONDO_SDK_FIRMWARE_ADAPTATION_H_

#include "optim/adapt/procedure.h"
#include "sdk/firmware/learner.h"

namespace rondo::firmware {

// Past the faults of a program: there are no examples, too many, or none of a new class.
inline constexpr Fault kUnfitExamples{16};

struct Adapting {
  // A classifier's has the logits in place of a loss, and takes no targets.
  Training training;
  adapt::Task task;
  std::span<const std::uint32_t> array_bytes;  // Of one example: its inputs, any length, targets.
  std::uint32_t first_target;
  std::uint32_t workspace;  // In the arena.
  std::uint32_t max_examples;
};

// Each of its arrays holds all the examples back to back.
template <std::size_t kArrays>
struct ExampleArrays {
  std::size_t count = 0;
  std::array<const void*, kArrays> arrays = {};
};

template <std::size_t kArrays>
class Adaptation {
 public:
  using Examples = ExampleArrays<kArrays>;

  Adaptation(const Image& image, const Adapting& adapting, void* arena, const Examples& owned,
             const Examples& kept)
      : adapting_(adapting),
        learner_(image, adapting.training, arena),
        workspace_(Machine(image, arena).InArena(adapting.workspace)),
        owned_(owned),
        kept_(kept) {}

  Fault Run(adapt::Report& report) {
    if (owned_.count == 0 || owned_.count > adapting_.max_examples ||
        kept_.count > adapting_.max_examples - owned_.count)
      return kUnfitExamples;
    const adapt::Counts counts{static_cast<std::uint32_t>(owned_.count),
                               static_cast<std::uint32_t>(kept_.count)};
    report = adapt::Procedure(adapting_.task, *this, counts, adapting_.training.seed,
                              adapt::Workspace(workspace_))
                 .Run();
    ResetOptimizer();  // For whatever trains next.
    if (report.problem == adapt::Problem::kLabelOutOfRange) return Fault::kLabelOutOfRange;
    if (report.problem == adapt::Problem::kNotFinite) return Fault::kNotFinite;
    return report.problem > adapt::Problem::kLearner ? kUnfitExamples : fault_;
  }

  // The rest makes it the procedure's learner.
  std::span<float> weights() const { return learner_.weights(); }
  std::span<const float> shipped() const { return adapting_.training.weights; }
  void WeightsChanged() const {}
  void ResetOptimizer() const { learner_.ResetOptimizer(); }

  bool Read(std::uint32_t index, adapt::Example& example) {
    const bool is_owned = index < owned_.count;
    for (std::size_t i = 0; i < kArrays; ++i) {
      sample_[i] = static_cast<const std::byte*>((is_owned ? owned_ : kept_).arrays[i]) +
                   (is_owned ? index : index - owned_.count) * adapting_.array_bytes[i];
    }
    example = {sample_[0], sample_[adapting_.first_target]};
    const Training& training = adapting_.training;
    if (training.lengths < 0) return true;
    example.length = *static_cast<const std::int32_t*>(sample_[training.lengths]);
    return (example.length >= 1 && example.length <= training.max_length) ||
           Holds(Fault::kLengthOutOfRange);
  }

  bool Score(adapt::Batch& batch) {
    for (int slot = 0; slot < batch.size(); ++slot) {
      if (!Holds(Take(batch, slot, /*learn=*/false))) return false;
    }
    return true;
  }

  bool Step(adapt::Batch& batch, std::uint32_t position, std::uint32_t length) {
    Fault fault = Fault::kOk;
    for (int slot = 0; slot < batch.size() && fault == Fault::kOk; ++slot)
      fault = Take(batch, slot, /*learn=*/true);
    if (fault == Fault::kOk) fault = learner_.UpdateAt(position, length);
    return fault == Fault::kNotFinite || Holds(fault);
  }

 private:
  bool Holds(Fault fault) {
    if (fault != Fault::kOk) fault_ = fault;
    return fault == Fault::kOk;
  }

  Fault Take(adapt::Batch& batch, int slot, bool learn) {
    const adapt::Example example = batch.Fetch(slot, *this);
    if (example.x == nullptr) return fault_;
    sample_[0] = example.x;
    const adapt::Task& task = adapting_.task;
    if (task.classifies()) {
      const int rows = task.rows_per_step > 0 ? task.rows_per_step * example.length : task.rows;
      const auto size = static_cast<std::size_t>(rows * task.columns());
      return learner_.TakeWith(sample_.data(), learn, [&](const float* logits, float* slopes) {
        batch.Judge(slot, {logits, size}, {slopes, size});
      });
    }
    const float loss = learner_.Take(sample_.data(), 1, 1, learn);
    const Fault fault = learner_.status().fault;
    if (learn) return fault;
    batch.Judge(slot, {&loss, 1}, {});
    return fault == Fault::kNotFinite ? Fault::kOk : fault;
  }

  const Adapting& adapting_;
  Learner learner_;
  std::byte* workspace_;
  const Examples& owned_;
  const Examples& kept_;
  std::array<const void*, kArrays> sample_ = {};  // The example that was read last.
  Fault fault_ = Fault::kOk;
};

}  // namespace rondo::firmware

#endif  // RONDO_SDK_FIRMWARE_ADAPTATION_H_
