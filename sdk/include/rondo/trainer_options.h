// What to train, how, and in how much memory.

#ifndef RONDO_TRAINER_OPTIONS_H_
#define RONDO_TRAINER_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/precision.h"

#pragma GCC visibility push(default)

namespace rondo {

// With the values of torch.nn.functional. A sample's loss is a mean over its steps and, for the
// losses of single elements, over those. The cross-entropies and CTC start from the logits before a
// final softmax or sigmoid; without one, the outputs are the logits.
//
// For the cross-entropies, -1 as a class, as a binary target or at the start of a row means that
// there is no label. Means leave those out, and so they do a sample that has no label at all.
enum class Loss : std::uint8_t {
  kAuto = 0,  // After a softmax the sparse cross-entropy, after a sigmoid the binary one, else MSE.
  kIgnored = 1,             // The output has no target.
  kCustom = 2,              // The caller supplies its gradient (CustomLoss). No target either.
  kSparseCrossEntropy = 3,  // Targets are int32 class indices. For the others they are float32,
  kCrossEntropy = 4,        // shaped like the output.
  kBinaryCrossEntropy = 5,
  kMse = 6,
  kMae = 7,
  kHuber = 8,  // With a delta of 1.
  // Targets are int32 [max_labels]: classes from 1, padded with -1. Class 0 is the blank. The loss
  // is divided by the number of labels.
  kCtc = 9,
  kGraph = 10,  // One of `loss_graphs`, whose second input tells the target's type and shape.
};

// A loss that is a model: from one sample's output and its target to one value. It gets the output
// as the model gives it, and its own constants never train. Cheap to copy. Only a program that
// makes one links the code for it.
class LossGraph {
 public:
  static Result<LossGraph> From(const Model& model);

 private:
  friend struct LossGraphAccess;
  struct [[gnu::visibility("hidden")]] Impl;
  explicit LossGraph(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

// A frozen model whose first output the one in training is drawn towards. It takes the same inputs.
// Cheap to copy. Only a program that makes one links the code for it.
class Teacher {
 public:
  // With w the weight and T the temperature, a classifier's loss becomes (1 - w) loss + w T^2 times
  // the cross-entropy between the two models' probabilities at T. Other outputs take w times their
  // mean squared difference.
  static Result<Teacher> From(const Model& model, float weight = 0.5F, float temperature = 2);

 private:
  friend struct TeacherAccess;
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Teacher(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

// For TrainerOptions::class_weights: labels / (classes * the labels of that class), without those
// that are -1. A class that never occurs gets 1.
Result<std::vector<float>> BalancedClassWeights(std::span<const std::int32_t> labels, int classes);

// With the formulas of torch.optim.
enum class Optimizer : std::uint8_t { kSgd = 0, kAdam = 1, kAdamW = 2, kRmsProp = 3 };

enum class Decay : std::uint8_t { kConstant = 0, kLinear = 1, kCosine = 2, kExponential = 3 };

// The rate climbs linearly over the warm-up, then decays to final_fraction of itself.
struct RateSchedule {
  Decay decay = Decay::kConstant;
  std::int64_t warmup_steps = 0;
  std::int64_t total_steps = 0;  // With the warm-up. 0 takes the length of the Fit.
  float final_fraction = 0;      // An exponential decay takes 0 as 0.01.
};

// Threads to share a batch among. rondo/host.h has a pool; firmware can bring its own.
class Workers {
 public:
  virtual ~Workers() = default;
  virtual int count() const = 0;
  // Calls task(context, i) for each i below count(), in parallel, and returns when all have.
  virtual void Run(void (*task)(void* context, int index), void* context) = 0;
};

struct TrainerOptions {
  // The defaults below, overridden by the model's CIRCLE_TRAINING metadata if it has any.
  static Result<TrainerOptions> For(const Model& model);

  // The learning rate, or if it was left alone the optimizer's own: 0.01 for RMSprop, else 0.001.
  float rate() const;
  // The float next to 0.001: it reads as that, and yet tells a rate that was never set.
  static constexpr float kDefaultRate = 0x1.0624e0p-10F;

  Loss loss = Loss::kAuto;  // For the first output.
  Optimizer optimizer = Optimizer::kAdam;
  float learning_rate = kDefaultRate;
  int batch_size = 32;
  // "all", "none", "last:N" for the last N layers that have parameters, or parameter and layer
  // names separated by commas, in which * stands for any text: "dense_0,gru_*/*_bias". A name
  // that no layer has selects the file's own tensors, which may be any float constants.
  std::string trainable = "all";
  // Gives zeros to train to the layers that have no bias, which an exporter drops when it is zero.
  bool add_biases = false;

  float momentum = 0;                 // SGD and RMSprop.
  std::optional<float> weight_decay;  // By default 0.01 for AdamW, and 0 otherwise.
  float clip_norm = 0;                // If positive, bounds the global norm of the gradient.
  float beta1 = 0.9F;                 // Adam and AdamW.
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  bool sum_over_batch = false;  // Steps along the sum of the samples' gradients, not the mean.
  RateSchedule schedule;

  // For the second and later outputs, which otherwise have none. The losses are added.
  std::vector<Loss> further_losses;
  // Each input's shape for one sample, without a batch axis; or none for the model's own.
  std::vector<Shape> sample_shapes;
  // Samples come with a length, and their steps from there on count for nothing.
  bool variable_lengths = false;
  // Truncated backprop through time. Sample i of each batch is the next window of stream i, and
  // starts from the state in which the window before it ended. `sample_shapes` sets the window.
  bool stream = false;
  // Backprop through the calls of a model that takes a frame at a time: "auto", or "IN:OUT,..."
  // with the names or positions of each state's input and output. The model's variables carry over
  // too. A sample is then [calls, ...], and inputs, outputs and losses count the unpaired ports
  // only. In `sample_shapes`, a later input without the calls has one value for all of them.
  std::string state;
  int calls = 0;  // Of a sample, unless `sample_shapes` or the data tell.
  // The outputs whose target is for a sample's last call. The others have one for every call.
  std::vector<int> last_call_outputs;
  // Makes room for a copy of the weights, so that a Fit ends on those that validated best.
  bool keep_best = false;

  // If not 0, the most bytes for weights, gradients, optimizer state, activations and scratch.
  // The trainer takes the fastest plan that fits. The results change by rounding only.
  std::size_t memory_budget = 0;
  // That memory, aligned to 64 bytes, which must outlive the trainer. Its size is a budget too.
  // Without it the trainer allocates its own.
  std::span<std::byte> arena;
  Workers* workers = nullptr;  // Must outlive the trainer.

  // What does not train although `trainable` has it, named in the same way.
  std::string freeze;
  // For the first loss, which must be a cross-entropy: none, or a weight for each class. They
  // multiply the terms of the loss, and do not change what it is divided by.
  std::vector<float> class_weights;
  // From 0 to 1. The cross-entropies spread this share of each label evenly over the classes.
  float label_smoothing = 0;
  int max_labels = 0;  // The size of a target for Loss::kCtc. 0 takes the output's steps.
  std::vector<LossGraph> loss_graphs;  // One for each output with Loss::kGraph, or one for all.

  // If positive, the weights of dense and recurrent layers stay frozen where the model has them.
  // In place of each w [out,in] there train "w/down" [rank,in] and "w/up" [out,rank], whose product
  // is added to it. A matrix with no more rows or columns than the rank trains whole.
  int rank = 0;
  // From 0 to below 1. In a step, this share of what one layer hands to the next is zeroed, and the
  // rest is scaled up.
  float dropout = 0;
  std::uint64_t seed = 0;  // Of dropout, and of the adapters' first values.
  std::optional<Teacher> teacher;
  // A custom loss gets the values before its output's final softmax or sigmoid.
  bool custom_logits = false;
  Precision precision = Precision::kFloat32;
};

// How a trainer spends its memory. The sizes after the first add up to it.
struct TrainingPlan {
  std::size_t arena_bytes = 0;
  std::size_t weight_bytes = 0;  // The trainable ones, and the copy of the best.
  std::size_t gradient_bytes = 0;
  std::size_t optimizer_bytes = 0;
  std::size_t packed_bytes = 0;      // Weights laid out for the kernels, and folded constants.
  std::size_t activation_bytes = 0;  // With scratch, the samples in hand and any carried state.
  int samples_at_once = 0;           // Per thread.
  int stretch = 0;  // If not 0, backprop recomputes the activations, this many steps at a time.
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_TRAINER_OPTIONS_H_
