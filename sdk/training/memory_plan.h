// Chooses the fastest way to train that fits the budget, and lays out the arena.

#ifndef RONDO_SDK_TRAINING_MEMORY_PLAN_H_
#define RONDO_SDK_TRAINING_MEMORY_PLAN_H_

#include <vector>

#include "engine/program.h"
#include "kernels/core.h"
#include "sdk/training/training_graph.h"

namespace rondo {

// Offsets into the arena.
struct ArenaLayout {
  struct Worker {
    std::size_t gradients = 0;
    std::size_t local = 0;
    std::size_t lengths = 0;
    // Room for the samples in hand, for each input and then each target. Empty where there is only
    // ever one, which is read in place.
    std::vector<std::size_t> staging;
  };

  std::size_t weights = 0;
  std::size_t best_weights = 0;
  std::size_t optimizer = 0;
  std::size_t shared = 0;
  std::size_t reserved = 0;
  // For each variable in turn, one value per call of a batch. Evaluation has a second such block.
  std::size_t states = 0;
  std::size_t evaluation_states = 0;
  std::size_t state_bytes = 0;
  std::vector<Worker> workers;
};

struct MemoryPlan {
  Program program;
  ArenaLayout layout;
  TrainingPlan summary;
};

// The calls that a full batch takes.
inline int CallsPerBatch(const TrainingGraph& training, const TrainerOptions& options) {
  return (options.batch_size - 1) / training.samples_per_call + 1;
}

// For a program that will be compiled into firmware, which lays out its memory in its own way.
class Footprint {
 public:
  virtual ~Footprint() = default;
  virtual kernels::Core core() const = 0;
  // What counts against the budget.
  virtual std::size_t BytesFor(const Program& program) const = 0;
};

Result<MemoryPlan> PlanMemory(const TrainingGraph& training, const TrainerOptions& options,
                              const Footprint* footprint = nullptr);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_MEMORY_PLAN_H_
