// The inside of a Trainer, shared by its steps, its fits and its checkpoints.

#ifndef RONDO_SDK_TRAINING_TRAINER_IMPL_H_
#define RONDO_SDK_TRAINING_TRAINER_IMPL_H_

#include <optional>

#include "engine/arena.h"
#include "optim/optimizer.h"
#include "rondo/trainer.h"
#include "sdk/training/batch_runner.h"

namespace rondo {

// Where a Fit stands. Checkpoints hold it as it is, so it has no padding and must not change.
struct FitState {
  // What the order of the samples follows from. A size of 0 means that no Fit is in hand.
  std::uint64_t data_size = 0;
  std::uint64_t data_id = 0;
  std::uint64_t seed = 0;
  std::uint32_t shuffle = 0;

  std::int32_t epoch = 0;
  std::uint64_t position = 0;
  std::int64_t first_step = 0;  // The trainer's steps before this Fit.
  std::int64_t skipped = 0;
  Totals training;
  Totals validation;
  float best_loss = 0;
  std::int32_t best_epoch = 0;
};

// What ties a checkpoint to its model and its task.
struct RunIdentity {
  struct Ids {
    std::uint64_t file = 0;        // FileIdOf
    std::uint64_t graph = 0;       // GraphIdOf
    std::uint64_t start = 0;       // Of the trainable parameters' names and starting values.
    std::uint64_t saved_file = 0;  // Set by NoteSavedFile.
  } ids;
  // Works out the first two from the next two members, once. A program that takes no checkpoint and
  // no update pays nothing for them.
  const Ids& Resolve(const Model& model);
  std::vector<Bytes> files;
  std::vector<std::uint64_t> scratch;
  std::uint64_t task = 0;            // Of the samples' shapes, and of which output has which loss.
  bool has_views = false;            // Whether a parameter is laid out as the file has it.
  std::vector<std::string> origins;  // One per parameter, in a build that fuses.
  std::shared_ptr<const Graph> former;  // As in Model::Impl.
};

RunIdentity IdentifyRun(const Model& model, const TrainingGraph& training);

struct Trainer::Impl {
  Impl(const Model& model, TrainingGraph graph, MemoryPlan memory, const TrainerOptions& given,
       Arena block);

  std::span<float> Floats(std::size_t offset, std::size_t copies = 1) const {
    return {reinterpret_cast<float*>(arena.data() + offset), copies * plan.program.weight_count};
  }
  std::span<float> weights() const { return Floats(plan.layout.weights); }
  std::span<float> best_weights() const {
    return Floats(plan.layout.best_weights, options.keep_best ? 1 : 0);
  }
  std::span<float> gradients() const { return Floats(plan.layout.workers[0].gradients); }
  std::span<float> optimizer_state() const {
    return Floats(plan.layout.optimizer, optim::StateCount(config));
  }
  std::span<std::byte> stream_states() const {
    return {arena.data() + plan.layout.states, plan.layout.state_bytes};
  }
  // Where a parameter lies in the weights or the gradients: in one piece, or scattered.
  struct Part {
    std::size_t operator[](std::size_t i) const { return places.empty() ? first + i : places[i]; }
    std::size_t first = 0;
    std::vector<int> places;
  };
  Result<Part> PartOf(std::string_view name, std::size_t size) const;

  Result<Totals> Accumulate(Job job);
  // At step `position` of a schedule that, unless it says otherwise, has `length` steps.
  Status Update(std::int64_t position, std::int64_t length);
  void DropGradients();

  Status StartFit(const DataSet& data, const FitOptions& fit_options);
  Status FitBatch(const DataSet& data, const FitOptions& fit_options);
  Status Validate(const DataSet& data);

  TrainingGraph training;
  MemoryPlan plan;
  TrainerOptions options;
  optim::Config config;
  Arena arena;
  BatchRunner runner;
  std::vector<TensorInfo> parameters;
  RunIdentity identity;
  // The one that this took the place of for an old checkpoint. Callers may still refer to it.
  std::unique_ptr<Impl> replaced;

  bool holds_gradients = false;   // That have not been applied yet.
  std::size_t held_samples = 0;   // Those of their samples that have a label.
  std::size_t taken_samples = 0;  // All of them.
  int new_classes = 0;            // That the model has gained on the one that shipped.
  std::int64_t step = 0;
  float latest_rate = 0;
  FitState fit;
};

struct TrainerAccess {
  static auto& ImplOf(const Trainer& trainer) { return *trainer.impl_; }
  // Trainer::Prepare, with so many more bytes in the arena, at ArenaLayout::reserved.
  static Result<Trainer> Prepare(const Model& model, const TrainerOptions& options,
                                 std::size_t reserved_bytes);
};

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_TRAINER_IMPL_H_
