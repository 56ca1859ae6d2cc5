// Preparing a trainer, its steps, its weights and its checkpoints.

#include "binding/trainer.h"

#include "rondo/host.h"
#include "rondo/update.h"

namespace rondo::python {
namespace {

HeldExamples* ReadExamples(const Model& model, nb::dict data, nb::dict given) {
  std::vector<View> views;
  const ExampleFiles files = ReadExampleFiles(Fields(std::move(data)), views);
  const TrainerOptions options = ReadTrainerOptions(model, Fields(std::move(given)));
  Examples examples = WithoutGil([&] { return Examples::Read(model, files, options); });
  return new HeldExamples(std::move(views), std::move(examples));
}

// Those of the examples, which were read under the same options, have what follows from the data.
TrainerOptions OptionsFor(const Model& model, const Fields& fields, const HeldExamples* held) {
  return held != nullptr ? held->examples.trainer_options() : ReadTrainerOptions(model, fields);
}

HeldTrainer* PrepareTrainer(const Model& model, nb::dict given, const HeldExamples* examples) {
  const Fields fields(std::move(given));
  std::unique_ptr<Workers> workers = ReadWorkers(fields);
  TrainerOptions options = OptionsFor(model, fields, examples);
  options.workers = workers.get();
  Trainer trainer = WithoutGil([&] { return Trainer::Prepare(model, options); });
  return new HeldTrainer{std::move(workers), std::move(trainer)};
}

// `model` is the one that the trainer was prepared from, here and below.
HeldTrainer* WithOtherKeepBest(HeldTrainer& held, const Model& model) {
  const InUse in_use = held.Use();
  TrainerOptions options = held.trainer.options();
  options.keep_best = !options.keep_best;
  return new HeldTrainer{held.workers,
                         WithoutGil([&] { return Trainer::Prepare(model, options); })};
}

// Reads a batch for the losses that the trainer has, which one batch is too little to choose.
HeldExamples* ReadBatch(HeldTrainer& held, const Model& model, nb::dict data) {
  const InUse in_use = held.Use();
  const Trainer& trainer = held.trainer;
  std::vector<View> views;
  const ExampleFiles files = ReadExampleFiles(Fields(std::move(data)), views);
  // The trainer has a loss for each output, and examples take one for each target.
  TrainerOptions options = trainer.options();
  options.loss = trainer.loss();
  std::erase(options.further_losses, Loss::kIgnored);
  if (trainer.options().loss == Loss::kIgnored)
    options.further_losses.erase(options.further_losses.begin());
  Examples examples = WithoutGil([&] { return Examples::Read(model, files, options); });

  const TrainerOptions& own = trainer.options();
  const TrainerOptions& found = examples.trainer_options();
  for (std::size_t i = 0; i < trainer.inputs().size(); ++i) {
    const Shape& expected =
        own.sample_shapes.empty() ? trainer.inputs()[i].shape : own.sample_shapes[i];
    if (found.sample_shapes[i] == expected) continue;
    Refuse("a sample has shape " + found.sample_shapes[i].ToString() +
           ", but this trainer's have " + expected.ToString() +
           "; pad sequences to one length, and give `lengths` every time");
  }
  if (found.variable_lengths != own.variable_lengths)
    Refuse("give `lengths` with every batch of a trainer, or with none");
  if (found.further_losses != own.further_losses ||
      found.last_call_outputs != own.last_call_outputs)
    Refuse("the batch has targets for other outputs or calls than the trainer's first had");
  return new HeldExamples(std::move(views), std::move(examples));
}

nb::dict PlanTrainer(const Model& model, nb::dict given, const HeldExamples* examples) {
  const Fields fields(std::move(given));
  const std::unique_ptr<Workers> workers = ReadWorkers(fields);
  TrainerOptions options = OptionsFor(model, fields, examples);
  options.workers = workers.get();
  return RecordOf(WithoutGil([&] { return Trainer::Plan(model, options); }));
}

nb::dict DescribeTrainer(HeldTrainer& held) {
  const InUse in_use = held.Use(/*reads=*/true);
  const Trainer& trainer = held.trainer;
  return Record({{"inputs", TupleOf(trainer.inputs())},
                 {"targets", TupleOf(trainer.targets())},
                 {"parameters", TupleOf(trainer.parameters())}});
}

nb::dict AccumulateBatch(HeldTrainer& held, const DataSet& batch, bool update) {
  const InUse in_use = held.Use();
  return RecordOf(WithoutGil(
      [&] { return update ? held.trainer.Step(batch) : held.trainer.Accumulate(batch); }));
}

// The arrays have the trainer's own types.
nb::dict AccumulateArrays(HeldTrainer& held, std::size_t samples, const nb::list& x,
                          const nb::list& y, bool update) {
  std::vector<View> views;
  const auto open = [&](const nb::list& arrays) {
    std::vector<ConstBuffer> buffers;
    for (const nb::handle array : arrays)
      buffers.push_back(views.emplace_back(array).const_buffer());
    return buffers;
  };
  const std::vector<ConstBuffer> inputs = open(x);
  const std::vector<ConstBuffer> targets = open(y);
  return AccumulateBatch(held, DataSet(samples, std::span(inputs), std::span(targets)), update);
}

template <auto Read>
void ReadByName(HeldTrainer& held, nb::handle given, nb::handle values) {
  const InUse in_use = held.Use(/*reads=*/true);
  std::string name;
  Convert("name", given, name);
  Take((held.trainer.*Read)(name, View(values, true).elements<float>()));
}

void WriteByName(HeldTrainer& held, nb::handle given, nb::handle values) {
  const InUse in_use = held.Use();
  std::string name;
  Convert("name", given, name);
  Take(held.trainer.WriteParameter(name, View(values).elements<const float>()));
}

nb::bytes CheckpointOf(HeldTrainer& held) {
  const InUse in_use = held.Use(/*reads=*/true);
  std::vector<std::byte> bytes(held.trainer.checkpoint_bytes());
  WithoutGil([&] { return held.trainer.SaveCheckpoint(bytes); });
  return BytesOf(bytes);
}

void SaveCheckpointTo(HeldTrainer& held, nb::handle given) {
  const InUse in_use = held.Use(/*reads=*/true);
  std::string path;
  Convert("path", given, path);
  WithoutGil([&] { return SaveCheckpoint(held.trainer, path); });
}

// From bytes or from a path.
void RestoreFrom(HeldTrainer& held, nb::handle source) {
  const InUse in_use = held.Use();
  if (nb::isinstance<nb::bytes>(source)) {
    const View view(source);
    return WithoutGil([&] { return held.trainer.RestoreCheckpoint(view.bytes()); });
  }
  std::string path;
  Convert("path", source, path);
  WithoutGil([&] { return RestoreCheckpoint(held.trainer, path); });
}

nb::bytes MakeUpdate(HeldTrainer& held, nb::handle base, nb::dict given) {
  struct Gatherer final : ByteSink {
    Status Write(std::span<const std::byte> more) override {
      bytes.insert(bytes.end(), more.begin(), more.end());
      return {};
    }
    std::vector<std::byte> bytes;
  } sink;
  constexpr const char* kTypes[] = {"float32", "int8"};
  const InUse in_use = held.Use(/*reads=*/true);
  const Fields fields(std::move(given));
  UpdateOptions options{Choose("dtype", fields["dtype"], kTypes) == 0 ? DType::kFloat32
                                                                      : DType::kInt8};
  fields.Read("clip_norm", options.clip_norm);
  const View view(base);
  const std::span<const float> weights = view.elements<const float>();
  WithoutGil([&] { return WriteUpdate(held.trainer, weights, sink, options); });
  return BytesOf(sink.bytes);
}

float TakeUpdate(HeldTrainer& held, const nb::bytes& update, float clip_norm) {
  const InUse in_use = held.Use();
  const View view(update);
  return WithoutGil([&] { return ApplyUpdate(held.trainer, view.bytes(), clip_norm); });
}

}  // namespace

void BindTrainer(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<HeldExamples>(module, "Examples").def("notes", [](const HeldExamples& held) {
    return TupleOf(held.examples.notes());
  });
  nb::class_<HeldTrainer>(module, "Trainer")
      .def("describe", DescribeTrainer)
      .def("check_idle", [](HeldTrainer& held) { const InUse in_use = held.Use(); })
      .def("plan", [](const HeldTrainer& held) { return RecordOf(held.trainer.plan()); })
      .def("progress",
           [](HeldTrainer& held) {
             const InUse in_use = held.Use(/*reads=*/true);
             return RecordOf(held.trainer.progress());
           })
      .def("with_other_keep_best", WithOtherKeepBest, nb::rv_policy::take_ownership)
      .def("read_batch", ReadBatch, nb::rv_policy::take_ownership)
      .def("fit", FitTrainer)
      .def("accumulate",
           [](HeldTrainer& held, const HeldExamples& batch, bool update) {
             return AccumulateBatch(held, batch.examples.data(), update);
           })
      .def("accumulate_arrays", AccumulateArrays)
      .def("update",
           [](HeldTrainer& held) {
             const InUse in_use = held.Use();
             WithoutGil([&] { return held.trainer.Update(); });
           })
      .def("reset_state",
           [](HeldTrainer& held) {
             const InUse in_use = held.Use();
             held.trainer.ResetState();
           })
      .def("read_parameter", ReadByName<&Trainer::ReadParameter>)
      .def("read_gradient", ReadByName<&Trainer::ReadGradient>)
      .def("write_parameter", WriteByName)
      .def("to_model",
           [](HeldTrainer& held, bool keep_update) {
             const InUse in_use = held.Use(/*reads=*/true);
             return WithoutGil([&] {
               return held.trainer.ToModel(keep_update ? WeightRounding::kKeepUpdate
                                                       : WeightRounding::kNearest);
             });
           })
      .def("make_update", MakeUpdate)
      .def("apply_update", TakeUpdate)
      .def("adapter",
           [](HeldTrainer& held) {
             const InUse in_use = held.Use(/*reads=*/true);
             return BytesOf(Take(held.trainer.SaveAdapter()));
           })
      .def("checkpoint", CheckpointOf)
      .def("save_checkpoint", SaveCheckpointTo)
      .def("restore_checkpoint", RestoreFrom);
  module.def("read_examples", ReadExamples, nb::rv_policy::take_ownership);
  module.def("check_trainer_options", [](const Model& model, nb::dict options) {
    ReadTrainerOptions(model, Fields(std::move(options)));
  });
  module.def("prepare_trainer", PrepareTrainer, "model"_a, "options"_a, "examples"_a.none(),
             nb::rv_policy::take_ownership);
  module.def("plan_trainer", PlanTrainer, "model"_a, "options"_a, "examples"_a.none());
}

}  // namespace rondo::python
