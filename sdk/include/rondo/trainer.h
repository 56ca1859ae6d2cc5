// Fine-tuning, with backprop through time.

#ifndef RONDO_TRAINER_H_
#define RONDO_TRAINER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "rondo/data_set.h"
#include "rondo/model.h"
#include "rondo/trainer_options.h"

namespace rondo {
struct TrainerAccess;  // Internal, and so not exported.
}  // namespace rondo

#pragma GCC visibility push(default)

namespace rondo {

struct Metrics {
  float loss = 0;                 // The mean over the samples.
  std::optional<float> accuracy;  // From 0 to 1, if the first loss is a cross-entropy.
  std::size_t samples = 0;        // Without those that have no label.
};

// The loss of the outputs marked Loss::kCustom.
class CustomLoss {
 public:
  // Returns the loss of one output of the batch's sample number `sample`, and adds its gradient by
  // `values` to `gradient`. Workers call it at the same time.
  virtual float Compute(std::size_t sample, int output, std::span<const float> values,
                        std::span<float> gradient) = 0;

 protected:
  ~CustomLoss() = default;
};

struct Progress {
  int epoch = 0;             // The epochs finished.
  std::size_t position = 0;  // The samples taken from the next one.
  std::int64_t step = 0;     // The updates that the trainer has made.
  std::int64_t skipped = 0;  // The batches dropped for a loss or gradient that is not finite.
  float learning_rate = 0;   // Of the latest update.
  Metrics training;          // Over the epoch so far, or the one just finished; before updates.
  std::optional<Metrics> validation;  // The latest.
  int best_epoch = 0;                 // The one that validated best. 0 is the starting weights.
};

// Watches a Fit. Each call may save a checkpoint, and the last two return false to interrupt.
class FitObserver {
 public:
  // Before the first batch, which for a resumed Fit is not that of the first epoch.
  virtual void OnStart(const Progress& /*progress*/, std::size_t /*samples*/) {}
  // After each batch but an epoch's last.
  virtual bool OnStep(const Progress& /*progress*/) { return true; }
  virtual bool OnEpoch(const Progress& /*progress*/) { return true; }

 protected:
  ~FitObserver() = default;
};

struct FitOptions {
  // The defaults below, with the epochs of the model's CIRCLE_TRAINING metadata if it has any.
  static Result<FitOptions> For(const Model& model);

  int epochs = 10;
  bool shuffle = true;  // A stream is never shuffled.
  std::uint64_t seed = 0;
  const DataSet* validation = nullptr;  // Evaluated at the start and after each epoch.
  int patience = 0;  // If positive, stops after this many epochs without a better validation loss.
  FitObserver* observer = nullptr;
  // Any number that changes with the data, such as its checksum. A Fit does not continue one that
  // had another.
  std::uint64_t data_id = 0;
};

enum class FitEnd : std::uint8_t { kFinished = 0, kStoppedEarly = 1, kInterrupted = 2 };

struct FitReport {
  FitEnd end = FitEnd::kFinished;
  Progress progress;
};

// Takes a checkpoint in pieces, so that it never has to be in RAM as a whole.
class ByteSink {
 public:
  virtual Status Write(std::span<const std::byte> bytes) = 0;

 protected:
  ~ByteSink() = default;
};

// How trained weights go back into a type narrower than float32.
enum class WeightRounding : std::uint8_t {
  kNearest,  // An update that is small in every weight is lost.
  // Such an update is kept in sum: the weights that came closest to their next value take it.
  kKeepUpdate,
};

// Owns a copy of the trainable weights. Only Prepare, Plan, ToModel and SaveAdapter allocate. A
// trainer is for one thread at a time. A loss or gradient that is not finite never reaches the
// weights.
class Trainer {
 public:
  static Result<Trainer> Prepare(const Model& model, const TrainerOptions& options = {});
  // What Prepare would do. A budget that is too small is refused with the smallest that would do.
  static Result<TrainingPlan> Plan(const Model& model, const TrainerOptions& options = {});

  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  // What it was prepared from. The model has the original weights, and any biases that were added.
  const Model& model() const;
  const TrainerOptions& options() const;
  const TrainingPlan& plan() const;
  // Of one sample. There is one target per output that has a loss other than a custom one.
  std::span<const TensorInfo> inputs() const;
  std::span<const TensorInfo> targets() const;
  Loss loss() const;        // The first output's, never kAuto.
  int class_count() const;  // 0 unless that is a cross-entropy.

  // Trains for some epochs. After an interruption, or a restored checkpoint from within a Fit, the
  // same call goes on from there and ends on the same weights as an unbroken one.
  Result<FitReport> Fit(const DataSet& data, const FitOptions& options = {});
  // Where the Fit in hand stands.
  Progress progress() const;

  // Accumulate, then Update. The metrics are from before the update.
  Result<Metrics> Step(const DataSet& batch, CustomLoss* custom_loss = nullptr);
  // Adds the gradients of any number of samples to those held. A failure drops them all.
  Result<Metrics> Accumulate(const DataSet& batch, CustomLoss* custom_loss = nullptr);
  // Moves the weights along the mean of the gradients held, and drops them.
  Status Update();

  // `confusion` is empty, or [class_count(), class_count()] and gets the count of each true class
  // (row) and predicted class (column). A stream's data is taken in order, from a fresh state.
  Result<Metrics> Evaluate(const DataSet& data, std::span<std::uint32_t> confusion = {});

  // Starts every stream afresh.
  void ResetState();

  // The trainable ones. In a build that fuses, the calls below also take any other name of weights
  // that all train, such as that of a tensor of the file; they then allocate.
  std::span<const TensorInfo> parameters() const;
  Status ReadParameter(std::string_view name, std::span<float> values) const;
  Status WriteParameter(std::string_view name, std::span<const float> values);
  // The mean of the gradients held, before clipping.
  Status ReadGradient(std::string_view name, std::span<float> values) const;
  // The model with the present weights. It shares the frozen ones with the original.
  Result<Model> ToModel(WeightRounding rounding = WeightRounding::kNearest) const;
  // What has trained, alone: with a rank, a small file. ApplyAdapter in rondo/adapt.h makes the
  // same of it as ToModel does. It takes the layers' parameters, and no other tensors of the file.
  Result<std::vector<std::byte>> SaveAdapter() const;

  // A checkpoint holds the weights, the optimizer's state, the schedule, the streams' states and
  // the place in a Fit. It is checksummed and tied to the whole model and the settings. It cannot
  // be taken while gradients are held.
  std::size_t checkpoint_bytes() const;
  Status SaveCheckpoint(std::span<std::byte> bytes) const;
  Status SaveCheckpoint(ByteSink& sink) const;
  // On failure the trainer is unchanged. Bytes after the checkpoint's end are ignored. It allocates
  // only to migrate a checkpoint from when the same file was fused in another way.
  Status RestoreCheckpoint(std::span<const std::byte> bytes);

 private:
  friend struct TrainerAccess;
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Trainer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_TRAINER_H_
