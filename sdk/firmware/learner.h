// Takes samples through a compiled training program, one call at a time.

#ifndef RONDO_SDK_FIRMWARE_LEARNER_H_
#define RONDO_SDK_FIRMWARE_LEARNER_H_

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/elementwise/dropout.h"
#include "ops/loss/labels.h"
#include "optim/step.h"
#include "sdk/firmware/machine.h"

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Training has to notice a NaN before it reaches the weights: add -fno-finite-math-only"
#endif

namespace rondo::firmware {

// An input, the lengths or a target.
struct Feed {
  std::uint32_t bytes;    // Of one sample.
  std::uint32_t staging;  // With several samples in a call, room for them in the arena.
};

struct LossPort {
  Operand value;  // One for each sample of the call,
  Operand gradient;
  int target;  // and their place among the feeds.
  bool has_labels;
  LossKind kind;
  int rows;  // A sample's, or with lengths a step's.
  int columns;
  bool by_steps;
};

// All else that training keeps in the arena, at Image::progress.
struct Ledger {
  optim::Progress progress;
  std::uint64_t checkpoints;  // The number of the latest.
  std::uint32_t taken;        // The samples since the latest update, with or without a label.
  Fault fault;
};

struct Training {
  std::span<const Step> forward;
  std::span<const Step> backward;
  std::span<const Step> optimize;
  std::int64_t max_loop_work;
  std::span<const Feed> feeds;
  int lengths;  // Their place among the feeds, or -1.
  int max_length;
  std::span<const LossPort> losses;
  std::span<const State> states;
  std::uint32_t samples_per_call;
  std::uint32_t batch_size;
  std::span<const float> weights;  // As shipped.
  std::uint32_t moments;           // For each weight.
  bool has_teacher;
  bool has_dropout;
  std::uint64_t seed;
};

class Learner {
 public:
  static constexpr float kNoLoss = std::numeric_limits<float>::quiet_NaN();

  Learner(const Image& image, const Training& training, void* arena)
      : machine_(image, arena), image_(image), training_(training) {}

  Ledger& status() const { return *machine_.InArena<Ledger>(image_.progress); }
  std::span<float> weights() const { return Floats(image_.weights, 1); }

  void Start() const {
    std::copy(training().weights.begin(), training().weights.end(), weights().begin());
    status() = {};
    ResetOptimizer();
    ResetStreams();
  }

  void ResetOptimizer() const {
    std::ranges::fill(Floats(image_.optimizer, training().moments), 0.0F);
    status().progress = {};
    DropGradients();
  }

  void ResetStreams() const {
    machine_.Reset(training().states, training().batch_size / training().samples_per_call);
  }

  void DropGradients() const {
    std::ranges::fill(Floats(image_.gradients, 1), 0.0F);
    status().progress.samples = 0;
    status().taken = 0;
  }

  // Returns the sum of the samples' losses, times `weight`. `data` has a pointer for each feed.
  // With `learn` it holds their gradients for Update, and at a fault drops all that it held.
  float Take(const void* const* data, std::uint32_t count, float weight, bool learn) {
    float loss = 0;
    Fault fault = weight >= 0 && std::isfinite(weight) ? Fault::kOk : Fault::kNotFinite;
    for (std::uint32_t first = 0; first < count && fault == Fault::kOk;
         first += training().samples_per_call) {
      fault = TakeCall(data, first, std::min(training().samples_per_call, count - first), weight,
                       learn, loss);
    }
    status().fault = fault;
    if (fault == Fault::kOk) return loss;
    if (learn) DropGradients();
    return kNoLoss;
  }

  // For one sample of a program whose first port has values and no loss. It calls judge(those
  // values, their gradient), which adds to the second.
  template <class Judge>
  Fault TakeWith(const void* const* data, bool learn, Judge judge) {
    const Fault fault = Forward(data, 0, 1, learn);
    if (fault != Fault::kOk) return fault;
    const LossPort& port = training().losses[0];
    judge(machine_.At<float>(port.value), machine_.At<float>(port.gradient));
    if (!learn) return fault;
    ++status().progress.samples;
    ++status().taken;
    return machine_.Run(training().backward, training().max_loop_work);
  }

  Fault Update() const { return UpdateAt(status().progress.step, 0); }

  // At this position of a schedule that, unless it has its own length, has this one.
  Fault UpdateAt(std::int64_t position, std::int64_t length) const {
    optim::Progress& progress = status().progress;
    progress.position = position;
    progress.length = length;
    const Fault fault = progress.samples > 0 ? machine_.Run(training().optimize, 0) : Fault::kOk;
    if (fault != Fault::kOk || progress.samples == 0) DropGradients();
    progress.samples = status().taken = 0;
    return status().fault = fault;
  }

  // One batch. Returns the mean loss of its samples that have a label.
  float Step(const void* const* data) {
    const std::uint32_t held = status().progress.samples;
    const float loss = Take(data, training().batch_size, 1, true);
    const std::uint32_t samples = status().progress.samples - held;
    if (status().fault != Fault::kOk || Update() != Fault::kOk) return kNoLoss;
    return loss / static_cast<float>(std::max<std::uint32_t>(samples, 1));
  }

 private:
  [[gnu::always_inline]] const Training& training() const { return Known(training_); }

  std::span<float> Floats(std::uint32_t offset, std::uint32_t copies) const {
    return {machine_.InArena<float>(offset), copies * training().weights.size()};
  }

  const std::byte* SampleOf(const void* const* data, std::size_t feed, std::size_t sample) const {
    return static_cast<const std::byte*>(data[feed]) + sample * training().feeds[feed].bytes;
  }

  // Which copy of each state the next call continues.
  std::byte* StateOfCall(const State& state) const {
    const std::size_t call = status().taken % training().batch_size / training().samples_per_call;
    return machine_.InArena(state.offset + call * state.bytes);
  }

  void Bind(const void* const* data, std::uint32_t first, std::uint32_t count) {
    std::size_t next = 0;
    for (const Feed& feed : training().feeds) {
      const std::byte* samples = SampleOf(data, next, first);
      if (count < training().samples_per_call) {
        // A fixed batch is filled up with copies of the last sample, which get no loss.
        std::byte* const staging = machine_.InArena(feed.staging);
        for (std::size_t slot = 0; slot < training().samples_per_call; ++slot) {
          std::memcpy(staging + slot * feed.bytes,
                      samples + std::min<std::size_t>(slot, count - 1) * feed.bytes, feed.bytes);
        }
        samples = staging;
      }
      machine_.BindInput(next++, samples);
    }
    if (training().has_dropout) machine_.BindInput(next++, &dropout_key_);
    for (const State& state : training().states) machine_.BindInput(next++, StateOfCall(state));
  }

  // Checks a sample's length and labels, and says whether it counts towards the mean.
  Fault Check(const void* const* data, std::size_t sample, bool& labelled) const {
    int length = 1;
    if (training().lengths >= 0) {
      length = static_cast<const std::int32_t*>(data[training().lengths])[sample];
      if (length < 1 || length > training().max_length) return Fault::kLengthOutOfRange;
    }
    for (const LossPort& port : training().losses) {
      Tally tally;
      if (port.has_labels) {
        const Fault fault =
            TallyLabels(port.kind, nullptr, SampleOf(data, port.target, sample),
                        port.rows * (port.by_steps ? length : 1), port.columns, tally)
                .fault;
        if (fault != Fault::kOk) return fault;
      }
      labelled |= !port.has_labels || tally.predictions > 0;
    }
    return Fault::kOk;
  }

  Fault Forward(const void* const* data, std::uint32_t first, std::uint32_t count, bool learn) {
    if (training().has_dropout)
      dropout_key_ =
          learn ? DropoutKey(training().seed, status().progress.step, status().taken) : kNoDropout;
    Bind(data, first, count);
    return machine_.Run(training().forward, training().max_loop_work);
  }

  Fault TakeCall(const void* const* data, std::uint32_t first, std::uint32_t count, float weight,
                 bool learn, float& loss) {
    std::uint32_t with_label = 0;
    for (std::uint32_t slot = 0; slot < count; ++slot) {
      bool labelled = training().has_teacher;
      if (const Fault fault = Check(data, first + slot, labelled); fault != Fault::kOk)
        return fault;
      with_label += labelled ? 1 : 0;
    }
    if (const Fault fault = Forward(data, first, count, learn); fault != Fault::kOk) return fault;
    for (const LossPort& port : training().losses) {
      for (std::uint32_t slot = 0; slot < count; ++slot) {
        loss += weight * machine_.At<float>(port.value)[slot];
        if (port.gradient.base != kNullBase) machine_.At<float>(port.gradient)[slot] += weight;
      }
    }
    if (!std::isfinite(loss)) return Fault::kNotFinite;
    if (!learn) return Fault::kOk;
    const Fault fault = machine_.Run(training().backward, training().max_loop_work);
    CarryStates();
    status().progress.samples += with_label;
    status().taken += count;
    return fault;
  }

  // A state that is not finite would spoil every later window, so its stream keeps the one before.
  void CarryStates() const {
    for (const State& state : training().states) {
      const std::span next(machine_.At<const float>(state.next),
                           state.is_float ? state.bytes / sizeof(float) : 0);
      if (std::ranges::all_of(next, [](float value) { return std::isfinite(value); }))
        std::memmove(StateOfCall(state), next.data(), state.bytes);
    }
  }

  Machine machine_;
  const Image& image_;
  const Training& training_;
  std::int32_t dropout_key_ = kNoDropout;
};

}  // namespace rondo::firmware

#endif  // RONDO_SDK_FIRMWARE_LEARNER_H_
