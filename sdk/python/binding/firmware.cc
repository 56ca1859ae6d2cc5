// Compiling for firmware, and taking back what the firmware has learnt.

#include <algorithm>

#include "binding/trainer.h"
#include "rondo/adapt.h"
#include "rondo/compile.h"

namespace rondo::python {
namespace {

// The shapes and the loss are those of the examples, or else of a trainer that has seen some.
TrainerOptions TrainingToCompile(const Model& model, const Fields& fields) {
  const nb::object examples = fields["examples"];
  const nb::object trainer = fields["trainer"];
  TrainerOptions options;
  if (!examples.is_none()) {
    const Examples& read = nb::cast<const HeldExamples&>(examples).examples;
    options = read.trainer_options();
    const auto batches =
        static_cast<std::int64_t>((read.data().size() - 1) / std::max(options.batch_size, 1) + 1);
    if (options.schedule.total_steps == 0)
      options.schedule.total_steps = batches * ReadFitOptions(model, fields).epochs;
  } else if (!trainer.is_none()) {
    HeldTrainer& held = nb::cast<HeldTrainer&>(trainer);
    const InUse in_use = held.Use(/*reads=*/true);
    options = held.trainer.options();
  } else {
    options = ReadTrainerOptions(model, fields);
  }
  fields.Read("variable_lengths", options.variable_lengths);
  options.workers = nullptr;
  options.keep_best = false;
  options.precision = Precision::kFloat32;
  return options;
}

nb::dict CompileModel(const Model& model, nb::dict given) {
  constexpr const char* kTargets[] = {"portable", "cortex-m4", "cortex-m55"};
  const Fields fields(std::move(given));
  FirmwareOptions options;
  std::string folder;
  fields.Read("output", folder);
  fields.Read("name", options.name);
  fields.Read("target", options.target, kTargets);
  fields.Read("input_shape", options.input_shapes);
  fields.Read("stream", options.stream);
  fields.Read("state", options.state);
  fields.Read("memory_budget", options.memory_budget);
  fields.Read("page_bytes", options.page_bytes);
  if (const nb::object training = fields["training"]; !training.is_none())
    options.training = TrainingToCompile(model, Fields(nb::cast<nb::dict>(training)));
  bool adapts = false;
  fields.Read("adapt", adapts);
  if (adapts) {
    options.adaptation = FirmwareOptions::Adaptation{};
    fields.Read("max_examples", options.adaptation->max_examples);
    fields.Read("new_classes", options.adaptation->new_classes);
  }
  const FirmwareReport report = WithoutGil([&] { return CompileFirmware(model, folder, options); });
  return Record({{"files", TupleOf(report.files)},
                 {"constant_bytes", report.constant_bytes},
                 {"code_bytes", report.code_bytes},
                 {"arena_bytes", report.arena_bytes},
                 {"stack_bytes", report.stack_bytes},
                 {"trainable_weights", report.trainable_weights},
                 {"checkpoint_bytes", report.checkpoint_bytes},
                 {"stretch", report.stretch}});
}

Model WithFirmwareCheckpoint(const Model& model, nb::handle given) {
  std::vector<std::string> slots;
  Convert("slots", given, slots);
  return WithoutGil([&] { return ApplyFirmwareCheckpoint(model, slots); });
}

}  // namespace

void BindFirmware(nb::module_& module) {
  module.def("compile", CompileModel);
  module.def("with_new_classes",
             [](const Model& model, int count) { return Take(WithNewClasses(model, count)); });
  module.def("apply_firmware_checkpoint", WithFirmwareCheckpoint);
}

}  // namespace rondo::python
