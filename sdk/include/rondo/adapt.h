// Personalisation: fits a model to its owner's few examples, with nothing to tune, and goes only as
// far from the shipped weights as those examples support. docs/adapt.md has the procedure.

#ifndef RONDO_ADAPT_H_
#define RONDO_ADAPT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "rondo/data_set.h"
#include "rondo/model.h"
#include "rondo/trainer.h"

#pragma GCC visibility push(default)

namespace rondo {

struct AdaptOptions {
  std::uint64_t seed = 0;
  // Examples that the product ships with, of what must not be forgotten. Without them, the shipped
  // model is the teacher.
  const DataSet* keep = nullptr;
  // Gives a classifier so many more classes, after its own. Each needs an example.
  int new_classes = 0;
  // What a sample is, what may change, and in how much memory: the losses, `sample_shapes`,
  // `variable_lengths`, `state`, `trainable`, `freeze`, `rank`, `memory_budget`, `arena` and
  // `workers`. The settings of the optimizer, the batch and the regularisers are not read.
  TrainerOptions trainer;
};

enum class AdaptOutcome : std::uint8_t {
  kAdapted = 0,
  // With the others, the weights are the shipped ones.
  kNothingToGain = 1,  // The shipped model gets the examples right.
  kTooFewExamples = 2,
  kNoEvidence = 3,      // Adapting did not help on examples that were held out.
  kLostInRounding = 4,  // It did, but not once the weights had the file's narrow types again.
};

struct AdaptReport {
  AdaptOutcome outcome = AdaptOutcome::kNoEvidence;
  float share = 0;  // Of the way from the shipped weights to the fitted ones, from 0 to 1.
  // On the owner's examples: of the shipped model, and of the adapted one when it had not seen
  // them. An accuracy is from 0 to 1, and only a classifier has one.
  float loss_before = 0;
  float loss_after = 0;
  std::optional<float> accuracy_before;
  std::optional<float> accuracy_after;
  std::size_t examples = 0;
  std::size_t doubted = 0;  // Those that look mislabelled, and were left out.
  int classes = 0;          // 0 unless it is a classifier.
  int classes_shown = 0;
  int folds = 0;  // Of the cross-validation.
  std::int64_t steps = 0;
  std::size_t arena_bytes = 0;
};

struct Adapted {
  Model model;
  AdaptReport report;
  std::vector<std::byte> adapter;  // With a rank, as from Trainer::SaveAdapter. Otherwise empty.
};

// The same model, examples and options give the same weights on the same machine.
Result<Adapted> Adapt(const Model& model, const DataSet& examples,
                      const AdaptOptions& options = {});

// The parts of Adapt, for a device on which nothing may allocate once it has started.
class Adaptation {
 public:
  // Takes all the memory for a Run on up to `max_examples`. What the data set to keep refers to
  // must outlive the result.
  static Result<Adaptation> Prepare(const Model& model, std::size_t max_examples,
                                    const AdaptOptions& options = {});

  Adaptation(Adaptation&& other) noexcept;
  Adaptation& operator=(Adaptation&& other) noexcept;
  ~Adaptation();

  // Starts from the shipped weights each time, and a failure leaves those. It does not allocate.
  Result<AdaptReport> Run(const DataSet& examples);
  // Makes the model, given the latest Run's examples and report.
  Result<Adapted> Finish(const DataSet& examples, const AdaptReport& report);

  // Holds the weights, and describes an example's inputs.
  const Trainer& trainer() const;
  std::span<const TensorInfo> targets() const;  // Of one example.

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Adaptation(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// The classifier with so many more classes after its own, which it never predicts until it is
// trained. It must end in a dense layer, before any softmax.
Result<Model> WithNewClasses(const Model& model, int count);

// The model with what Trainer::SaveAdapter saved merged into its weights. An adapter for another
// model is refused, and so is one that is damaged. Bytes after its end are ignored.
Result<Model> ApplyAdapter(const Model& shipped, std::span<const std::byte> adapter);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_ADAPT_H_
