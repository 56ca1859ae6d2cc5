// Takes samples through the training program, a plan's worth at a time, on every worker.

#ifndef RONDO_SDK_TRAINING_BATCH_RUNNER_H_
#define RONDO_SDK_TRAINING_BATCH_RUNNER_H_

#include <vector>

#include "base/permutation.h"
#include "engine/executor.h"
#include "optim/step.h"
#include "rondo/trainer.h"
#include "sdk/training/memory_plan.h"

namespace rondo {

// Sums, from which Metrics are means. Checkpoints hold it as it is.
struct Totals {
  double loss = 0;
  std::uint64_t samples = 0;  // Without those that have no label.
  std::uint64_t correct = 0;
  std::uint64_t predictions = 0;

  void Add(const Totals& other);
  Metrics Means() const;
};

// Samples order[first] to order[first + count - 1] of the data.
struct Job {
  const DataSet& data;
  std::size_t first = 0;
  std::size_t count = 0;
  Permutation order;
  bool backward = false;  // Adds each sample's gradient to the first worker's.
  CustomLoss* custom_loss = nullptr;
  std::span<std::uint32_t> confusion;
  // For dropout: the updates so far, and the samples that have gone into the next.
  std::int64_t step = 0;
  std::size_t taken = 0;
};

class BatchRunner {
 public:
  // All but `options` must outlive the runner and stay in place.
  BatchRunner(const TrainingGraph& training, const MemoryPlan& plan, const TrainerOptions& options,
              std::byte* arena);

  // Comes first, once the weights are in the arena.
  Status SetUp();
  // The packed weights are to be made afresh before the next job.
  void WeightsChanged() { packed_ = false; }

  // A job with a backward continues the streams. Any other starts from fresh states of its own.
  Result<Totals> Run(const Job& job);
  // One step along the gradients that the jobs have summed.
  Status Optimize(optim::Progress& progress);
  void ResetStreams() { ResetStates(arena_ + plan_.layout.states); }

 private:
  struct Worker {
    Executor executor;
    std::vector<const std::byte*> data;  // The samples in hand, for each input and target.
    std::vector<float> weights;          // Theirs.
    std::vector<std::int32_t> keys;      // Of their calls' dropout.
    std::size_t first = 0;               // Their place in the job.
    int count = 0;
    Totals totals;
    Status status;
  };

  Status RunRounds();
  Status Load(int index);
  Status Compute(int index);
  // Between the phases: adds a sample to the totals, and gives its losses their gradient.
  Status Score(int index, int slot);
  void GatherGradients();
  void ResetStates(std::byte* states) const;
  // Calls visit(variable, its values for all calls of a batch, the bytes of one call).
  template <class Visit>
  void ForEachState(std::byte* states, Visit visit) const;

  const TrainingGraph& training_;
  const MemoryPlan& plan_;
  std::byte* arena_;
  Workers* threads_;
  std::uint64_t seed_;
  int batch_size_;
  int calls_per_batch_;
  bool packed_ = false;
  std::vector<Worker> workers_;
  std::vector<ConstBuffer> buffers_;  // Of the sample being read.
  const Job* job_ = nullptr;
  optim::Progress progress_;
};

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_BATCH_RUNNER_H_
