#include "binding/options.h"

#include "rondo/host.h"

namespace rondo::python {
namespace {

// In the order of their enums.
constexpr const char* kLossNames[] = {
    "sparse_cross_entropy", "cross_entropy", "binary_cross_entropy", "mse", "mae", "huber", "ctc"};
constexpr int kFirstLoss = static_cast<int>(Loss::kSparseCrossEntropy);
constexpr const char* kOptimizerNames[] = {"sgd", "adam", "adamw", "rmsprop"};
constexpr const char* kDecayNames[] = {"constant", "linear", "cosine", "exponential"};
constexpr const char* kDecimalNames[] = {"point", "comma"};

// Each is a name, or a model from (output, target) to one value.
void ReadLosses(nb::handle losses, TrainerOptions& options) {
  bool first = true;
  for (const nb::handle given : losses) {
    Loss& loss = std::exchange(first, false) ? options.loss : options.further_losses.emplace_back();
    if (nb::isinstance<Model>(given)) {
      options.loss_graphs.push_back(Take(LossGraph::From(nb::cast<const Model&>(given))));
      loss = Loss::kGraph;
    } else {
      loss = static_cast<Loss>(kFirstLoss + Choose("loss", given, kLossNames));
    }
  }
}

}  // namespace

LoadOptions ReadLoadOptions(const Fields& fields) {
  LoadOptions options;
  fields.Read("fuse", options.fuse);
  fields.Read("input_shape", options.input_shapes);
  fields.Read("signature", options.signature);
  return options;
}

DataOptions ReadDataOptions(const Fields& fields, std::vector<View>& views) {
  DataOptions options{.poll = LongCall::Poll};
  fields.Read("columns", options.columns);
  fields.Read("label_column", options.label_column);
  fields.Read("classes", options.classes);
  fields.Read("stride", options.stride);
  fields.Read("max_gap", options.max_gap);
  fields.Read("header", options.header);
  fields.Read("decimal", options.decimal, kDecimalNames, static_cast<int>(DecimalMark::kPoint));
  fields.Read("input_shape_given", options.input_shape_given);
  for (const auto [name, value] : nb::cast<nb::dict>(fields["memory"])) {
    MemoryFile& file = options.memory.emplace_back();
    Convert("memory", name, file.name);
    const View& view = views.emplace_back(value);
    file.bytes = view.bytes();
    if (nb::isinstance<nb::bytes>(value)) continue;
    file.type = view.buffer().type;
    file.shape.assign(view.shape().begin(), view.shape().end());
  }
  return options;
}

ExampleFiles ReadExampleFiles(const Fields& fields, std::vector<View>& views) {
  ExampleFiles files{.data = ReadDataOptions(fields, views)};
  fields.Read("x", files.x);
  fields.Read("y", files.y);
  fields.Read("lengths", files.lengths);
  fields.Read("sample_weights", files.sample_weights);
  fields.Read("validation_x", files.validation_x);
  fields.Read("validation_y", files.validation_y);
  fields.Read("validation_lengths", files.validation_lengths);
  fields.Read("validation_sample_weights", files.validation_sample_weights);
  fields.Read("balance_classes", files.balance_classes);
  return files;
}

TrainerOptions ReadTrainerOptions(const Model& model, const Fields& fields) {
  TrainerOptions options = Take(TrainerOptions::For(model));
  if (const nb::object losses = fields["loss"]; !losses.is_none()) ReadLosses(losses, options);
  fields.Read("class_weights", options.class_weights);
  fields.Read("label_smoothing", options.label_smoothing);
  fields.Read("stream", options.stream);
  fields.Read("state", options.state);
  fields.Read("calls", options.calls);
  if (options.stream) options.batch_size = Take(model.signature()).samples_per_call;
  fields.Read("batch_size", options.batch_size);
  fields.Read("memory_budget", options.memory_budget);
  fields.Read("optimizer", options.optimizer, kOptimizerNames);
  fields.Read("learning_rate", options.learning_rate);
  fields.Read("momentum", options.momentum);
  fields.Read("weight_decay", options.weight_decay);
  fields.Read("clip_norm", options.clip_norm);
  fields.Read("beta1", options.beta1);
  fields.Read("beta2", options.beta2);
  fields.Read("epsilon", options.epsilon);
  fields.Read("schedule", options.schedule.decay, kDecayNames);
  fields.Read("warmup_steps", options.schedule.warmup_steps);
  fields.Read("total_steps", options.schedule.total_steps);
  fields.Read("final_fraction", options.schedule.final_fraction);
  fields.Read("trainable", options.trainable);
  fields.Read("freeze", options.freeze);
  fields.Read("add_biases", options.add_biases);
  fields.Read("keep_best", options.keep_best);
  options.precision = ReadPrecision(fields);
  fields.Read("rank", options.rank);
  fields.Read("dropout", options.dropout);
  fields.Read("seed", options.seed);
  if (const nb::object teacher = fields["teacher"]; !teacher.is_none()) {
    float weight = 0;
    float temperature = 0;
    fields.Read("teacher_weight", weight);
    fields.Read("temperature", temperature);
    options.teacher = Take(Teacher::From(nb::cast<const Model&>(teacher), weight, temperature));
  }
  return options;
}

FitOptions ReadFitOptions(const Model& model, const Fields& fields) {
  FitOptions options = Take(FitOptions::For(model));
  fields.Read("epochs", options.epochs);
  fields.Read("shuffle", options.shuffle);
  fields.Read("seed", options.seed);
  fields.Read("patience", options.patience);
  return options;
}

Precision ReadPrecision(const Fields& fields) {
  constexpr const char* kNames[] = {"float32", "mixed"};
  Precision precision = Precision::kFloat32;
  fields.Read("precision", precision, kNames);
  return precision;
}

std::unique_ptr<Workers> ReadWorkers(const Fields& fields) {
  int threads = 1;
  fields.Read("threads", threads);
  return threads == 1 ? nullptr : Take(MakeThreadPool(threads));
}

std::string NameOfLoss(Loss loss) {
  if (loss < Loss::kSparseCrossEntropy) return "none";
  return loss == Loss::kGraph ? "graph" : kLossNames[static_cast<int>(loss) - kFirstLoss];
}

nb::dict RecordOf(const Metrics& metrics) {
  return Record(
      {{"loss", metrics.loss}, {"accuracy", metrics.accuracy}, {"samples", metrics.samples}});
}

nb::dict RecordOf(const TrainingPlan& plan) {
  return Record({{"arena_bytes", plan.arena_bytes},
                 {"weight_bytes", plan.weight_bytes},
                 {"gradient_bytes", plan.gradient_bytes},
                 {"optimizer_bytes", plan.optimizer_bytes},
                 {"packed_bytes", plan.packed_bytes},
                 {"activation_bytes", plan.activation_bytes},
                 {"samples_at_once", plan.samples_at_once},
                 {"stretch", plan.stretch}});
}

}  // namespace rondo::python
