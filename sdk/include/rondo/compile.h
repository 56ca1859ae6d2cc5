// Compiling a model, and its training, into source code for firmware. Link rondo::host.

#ifndef RONDO_COMPILE_H_
#define RONDO_COMPILE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/trainer_options.h"

#pragma GCC visibility push(default)

namespace rondo {

// What the plan and the generated CMakeLists.txt are made for. The source builds for any
// little-endian core, and takes the fastest kernels that the compiler's flags allow.
enum class FirmwareTarget : std::uint8_t { kPortable = 0, kCortexM4 = 1, kCortexM55 = 2 };

struct FirmwareOptions {
  // A C identifier. The files, functions and macros start with it.
  std::string name = "net";
  FirmwareTarget target = FirmwareTarget::kPortable;
  // Of one call, as in RunnerOptions. By default a dynamic batch is 1, and a stream takes one step.
  std::vector<Shape> input_shapes;
  // Each call continues from the one before, as with Runner::PrepareStream. `state` implies it.
  bool stream = false;
  std::string state;
  // If not 0, the most bytes of RAM: the arena and the stack together.
  std::size_t memory_budget = 0;

  // Adds training. A schedule that decays needs its `total_steps`. There are no custom losses, no
  // workers and no `keep_best`, and the budget above takes the place of the trainer's.
  std::optional<TrainerOptions> training;
  std::size_t page_bytes = 256;  // Checkpoints are written and read in pieces of this size.

  // Adds adaptation (rondo/adapt.h), and training if there is none. The training's options say what
  // an example is and what may change, and give the seed.
  struct Adaptation {
    std::size_t max_examples = 256;  // With those to keep.
    int new_classes = 0;
  };
  std::optional<Adaptation> adaptation;
};

struct FirmwareReport {
  std::vector<std::string> files;
  std::size_t constant_bytes = 0;  // In flash: the weights and the program's tables.
  std::size_t code_bytes = 0;      // In flash too. An estimate, for Thumb-2 at -O2.
  std::size_t arena_bytes = 0;
  std::size_t stack_bytes = 0;  // A bound, at -O2.
  // With training.
  std::size_t trainable_weights = 0;
  std::size_t checkpoint_bytes = 0;  // Of each of the two slots.
  int stretch = 0;                   // As in TrainingPlan.
};

// Writes NAME.h, NAME.cc, the two headers that it includes, and a CMakeLists.txt, and makes the
// folder if need be. It replaces only files that it wrote itself. After an error nothing is
// written.
Result<FirmwareReport> CompileFirmware(const Model& model, const std::string& folder,
                                       const FirmwareOptions& options = {});

// The model with the weights that its compiled firmware has learnt. Each path is a copy of one of
// the firmware's slots, and the newest whole checkpoint among them counts.
Result<Model> ApplyFirmwareCheckpoint(const Model& model, const std::vector<std::string>& paths);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_COMPILE_H_
