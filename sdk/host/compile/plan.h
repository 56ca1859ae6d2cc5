// What a compiled model runs, and where everything lies in its arena.

#ifndef RONDO_SDK_HOST_COMPILE_PLAN_H_
#define RONDO_SDK_HOST_COMPILE_PLAN_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "optim/adapt/task.h"
#include "rondo/compile.h"
#include "sdk/training/memory_plan.h"

namespace rondo::emit {

// Offsets, from the first aligned byte of the caller's memory.
struct FirmwareLayout {
  std::size_t progress = 0;
  std::size_t weights = 0;
  std::size_t gradients = 0;
  std::size_t optimizer = 0;
  std::size_t workspace = 0;  // For adaptation.
  std::size_t local = 0;      // Running, training and a checkpoint's page take turns in it.
  std::vector<std::size_t> run_states;
  std::vector<std::size_t> training_states;
  std::vector<std::size_t> staging;  // For each feed.
  std::size_t arena_bytes = 0;       // With what aligning may cost.
  std::size_t stack_bytes = 0;
};

struct FirmwarePlan {
  struct Training {
    TrainerOptions options;
    TrainingGraph graph;
    Program program;
    std::vector<TensorInfo> feeds;  // Of one sample: the inputs, any lengths, the targets.
    int stretch = 0;
  };

  // A second program on the same weights. Its examples are the samples of `training`.
  struct Adapting {
    Training training;
    adapt::Task task;
    FirmwareOptions::Adaptation options;
  };

  Program run;
  std::vector<TensorInfo> inputs;
  std::map<std::size_t, Tensor> defaults;  // Of the inputs that may be left out.
  std::vector<TensorInfo> outputs;
  std::vector<Variable> states;
  std::optional<Training> training;
  std::optional<Adapting> adapting;
  FirmwareLayout layout;
  std::set<std::string> ops;  // The names of all in either program.
};

Result<FirmwarePlan> PlanFirmware(const Model& model, const FirmwareOptions& options);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_PLAN_H_
