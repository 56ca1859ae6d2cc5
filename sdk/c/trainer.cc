// Preparing a trainer, and getting at its weights and checkpoints.

#include "sdk/c/trainer.h"

#include <algorithm>

namespace rondo::c {
namespace {

static_assert(RONDO_LOSS_GRAPH == static_cast<int>(Loss::kGraph));
static_assert(RONDO_DECAY_EXPONENTIAL == static_cast<int>(Decay::kExponential));
static_assert(RONDO_OPTIMIZER_RMSPROP == static_cast<int>(Optimizer::kRmsProp) + 1);

class CallerWorkers final : public Workers {
 public:
  CallerWorkers(int count, rondo_parallel_fn run, void* context)
      : count_(count), run_(run), context_(context) {}

  int count() const override { return count_; }
  void Run(void (*task)(void*, int), void* argument) override { run_(context_, task, argument); }

 private:
  int count_;
  rondo_parallel_fn run_;
  void* context_;
};

template <class T>
void SetUnlessZero(T& setting, T given) {
  if (given != T()) setting = given;
}

rondo_training_plan ToC(const TrainingPlan& plan) {
  return {.arena_bytes = plan.arena_bytes,
          .weight_bytes = plan.weight_bytes,
          .gradient_bytes = plan.gradient_bytes,
          .optimizer_bytes = plan.optimizer_bytes,
          .packed_bytes = plan.packed_bytes,
          .activation_bytes = plan.activation_bytes,
          .samples_at_once = plan.samples_at_once,
          .stretch = plan.stretch};
}

std::span<const TensorInfo> TensorsOf(const Trainer& trainer, rondo_role role) {
  if (role == RONDO_ROLE_INPUT) return trainer.inputs();
  if (role == RONDO_ROLE_TARGET) return trainer.targets();
  if (role == RONDO_ROLE_PARAMETER) return trainer.parameters();
  return {};
}

Status CheckParameter(const rondo_trainer* trainer, const char* name, const float* values,
                      std::size_t size) {
  RONDO_REQUIRE(trainer);
  RONDO_REQUIRE(name);
  RONDO_REQUIRE_ARRAY(values, size);
  return {};
}

}  // namespace

Result<TrainerOptions> ReadTrainerOptions(const Model& model, const rondo_trainer_options& given) {
  TrainerOptions options;
  if (given.from_model) {
    RONDO_ASSIGN(options, TrainerOptions::For(model));
  }
  if (given.loss != RONDO_LOSS_AUTO)
    RONDO_TRY(ReadEnum("loss", given.loss, Loss::kGraph, options.loss));
  RONDO_TRY(CheckArray("further_losses", given.further_losses, given.further_loss_count));
  for (const rondo_loss loss : std::span(given.further_losses, given.further_loss_count))
    RONDO_TRY(ReadEnum("loss", loss, Loss::kGraph, options.further_losses.emplace_back()));
  RONDO_TRY(CheckArray("class_weights", given.class_weights, given.class_weight_count));
  options.class_weights.assign(given.class_weights, given.class_weights + given.class_weight_count);
  options.label_smoothing = given.label_smoothing;
  options.max_labels = given.max_labels;
  RONDO_TRY(CheckArray("loss_graphs", given.loss_graphs, given.loss_graph_count, sizeof(void*),
                       alignof(void*)));
  for (const rondo_loss_graph* loss_graph : std::span(given.loss_graphs, given.loss_graph_count)) {
    RONDO_REQUIRE(loss_graph);
    options.loss_graphs.push_back(loss_graph->graph);
  }
  if (given.freeze != nullptr) options.freeze = given.freeze;
  if (given.trainable != nullptr) options.trainable = given.trainable;
  options.add_biases = given.add_biases;

  if (given.optimizer < 0 || given.optimizer > RONDO_OPTIMIZER_RMSPROP)
    return Unknown("optimizer", given.optimizer);
  if (given.optimizer != 0) options.optimizer = static_cast<Optimizer>(given.optimizer - 1);
  SetUnlessZero(options.learning_rate, given.learning_rate);
  SetUnlessZero(options.batch_size, given.batch_size);
  SetUnlessZero(options.momentum, given.momentum);
  if (given.weight_decay != 0) options.weight_decay = given.weight_decay;
  SetUnlessZero(options.clip_norm, given.clip_norm);
  SetUnlessZero(options.beta1, given.beta1);
  SetUnlessZero(options.beta2, given.beta2);
  SetUnlessZero(options.epsilon, given.epsilon);
  SetUnlessZero(options.sum_over_batch, given.sum_over_batch);

  options.schedule = {.warmup_steps = given.warmup_steps,
                      .total_steps = given.total_steps,
                      .final_fraction = given.final_fraction};
  RONDO_TRY(ReadEnum("decay", given.decay, Decay::kExponential, options.schedule.decay));

  RONDO_TRY(ReadShapes(given.sample_shapes, given.input_count, options.sample_shapes));
  options.variable_lengths = given.variable_lengths;
  options.stream = given.stream;
  if (given.state != nullptr) options.state = given.state;
  options.calls = given.calls;
  RONDO_TRY(CheckArray("last_call_outputs", given.last_call_outputs, given.last_call_output_count));
  options.last_call_outputs.assign(given.last_call_outputs,
                                   given.last_call_outputs + given.last_call_output_count);
  options.keep_best = given.keep_best;
  options.rank = given.rank;
  options.dropout = given.dropout;
  options.seed = given.seed;
  if (given.teacher != nullptr) options.teacher = given.teacher->teacher;

  RONDO_TRY(ReadEnum("precision", given.precision, Precision::kMixed, options.precision));
  options.memory_budget = given.memory_budget;
  RONDO_TRY(ReadArena(given.arena, given.arena_bytes, options.arena));
  if (given.workers != nullptr) options.workers = given.workers->workers.get();
  return options;
}

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_workers_create(int count, rondo_parallel_fn run, void* context,
                                  rondo_workers** workers, rondo_error* error) {
  return Make(workers, error, [&]() -> Result<std::shared_ptr<Workers>> {
    RONDO_REQUIRE(run);
    if (count < 1) return InvalidArgument("asked for %d workers, expected 1 or more", count);
    return {std::make_shared<CallerWorkers>(count, run, context)};
  });
}

void rondo_workers_free(rondo_workers* workers) { delete workers; }

rondo_status rondo_loss_graph_create(const rondo_model* model, rondo_loss_graph** graph,
                                     rondo_error* error) {
  return Make(graph, error, [&]() -> Result<LossGraph> {
    RONDO_REQUIRE(model);
    return LossGraph::From(model->model);
  });
}

void rondo_loss_graph_free(rondo_loss_graph* graph) { delete graph; }

rondo_status rondo_balanced_class_weights(const int32_t* labels, size_t count, float* weights,
                                          int classes, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE_ARRAY(labels, count);
    RONDO_REQUIRE_ARRAY(weights, std::max(classes, 0));
    RONDO_ASSIGN(const std::vector<float> values, BalancedClassWeights({labels, count}, classes));
    std::copy(values.begin(), values.end(), weights);
    return {};
  });
}

rondo_status rondo_trainer_prepare(const rondo_model* model, const rondo_trainer_options* options,
                                   rondo_trainer** trainer, rondo_error* error) {
  return Make(trainer, error, [&]() -> Result<rondo_trainer> {
    RONDO_REQUIRE(model);
    RONDO_ASSIGN(const auto given, ReadGrowing("rondo_trainer_options", options));
    RONDO_ASSIGN(const TrainerOptions settings,
                 HeapGuard().Run([&] { return ReadTrainerOptions(model->model, given); }));
    RONDO_ASSIGN(const FitOptions fit,
                 given.from_model ? FitOptions::For(model->model) : FitOptions());
    RONDO_ASSIGN(Trainer prepared, Trainer::Prepare(model->model, settings));
    return HeapGuard().Run([&]() -> Result<rondo_trainer> {
      // All is allocated before the trainer is moved, so that a failure leaves it its owner.
      const std::size_t count = prepared.inputs().size() + prepared.targets().size();
      std::vector<ConstBuffer> call(count), fitting(count), validation(count);
      std::vector<rondo_const_buffer> read(count);
      return rondo_trainer{given.workers != nullptr ? given.workers->workers : nullptr,
                           std::move(prepared),
                           fit.epochs,
                           false,
                           std::move(call),
                           std::move(fitting),
                           std::move(validation),
                           std::move(read)};
    });
  });
}

rondo_status rondo_trainer_plan(const rondo_model* model, const rondo_trainer_options* options,
                                rondo_training_plan* plan, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(plan);
    RONDO_ASSIGN(const auto given, ReadGrowing("rondo_trainer_options", options));
    RONDO_ASSIGN(const TrainerOptions settings,
                 HeapGuard().Run([&] { return ReadTrainerOptions(model->model, given); }));
    RONDO_ASSIGN(const TrainingPlan planned, Trainer::Plan(model->model, settings));
    *plan = ToC(planned);
    return {};
  });
}

void rondo_trainer_free(rondo_trainer* trainer) { delete trainer; }

size_t rondo_trainer_count(const rondo_trainer* trainer, rondo_role role) {
  return trainer == nullptr ? 0 : TensorsOf(trainer->trainer, role).size();
}

rondo_status rondo_trainer_tensor(const rondo_trainer* trainer, rondo_role role, size_t index,
                                  rondo_tensor_info* info, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    return DescribeTensor(TensorsOf(trainer->trainer, role), index, info);
  });
}

rondo_training_plan rondo_trainer_memory(const rondo_trainer* trainer) {
  return trainer == nullptr ? rondo_training_plan() : ToC(trainer->trainer.plan());
}

rondo_loss rondo_trainer_loss(const rondo_trainer* trainer) {
  return trainer == nullptr ? 0 : static_cast<rondo_loss>(trainer->trainer.loss());
}

int rondo_trainer_class_count(const rondo_trainer* trainer) {
  return trainer == nullptr ? 0 : trainer->trainer.class_count();
}

rondo_status rondo_trainer_read_parameter(const rondo_trainer* trainer, const char* name,
                                          float* values, size_t size, rondo_error* error) {
  return Call(error, [&] {
    RONDO_TRY(CheckParameter(trainer, name, values, size));
    return trainer->trainer.ReadParameter(name, {values, size});
  });
}

rondo_status rondo_trainer_write_parameter(rondo_trainer* trainer, const char* name,
                                           const float* values, size_t size, rondo_error* error) {
  return Call(error, [&] {
    RONDO_TRY(CheckParameter(trainer, name, values, size));
    return trainer->trainer.WriteParameter(name, {values, size});
  });
}

rondo_status rondo_trainer_read_gradient(const rondo_trainer* trainer, const char* name,
                                         float* values, size_t size, rondo_error* error) {
  return Call(error, [&] {
    RONDO_TRY(CheckParameter(trainer, name, values, size));
    return trainer->trainer.ReadGradient(name, {values, size});
  });
}

rondo_status rondo_trainer_to_model(const rondo_trainer* trainer, rondo_model** model,
                                    rondo_error* error) {
  return Make(model, error, [&]() -> Result<Model> {
    RONDO_REQUIRE(trainer);
    return trainer->trainer.ToModel();
  });
}

size_t rondo_trainer_checkpoint_bytes(const rondo_trainer* trainer) {
  return trainer == nullptr ? 0 : trainer->trainer.checkpoint_bytes();
}

rondo_status rondo_trainer_save_checkpoint(const rondo_trainer* trainer, void* bytes, size_t size,
                                           rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE_ARRAY(bytes, size);
    return trainer->trainer.SaveCheckpoint({static_cast<std::byte*>(bytes), size});
  });
}

rondo_status rondo_trainer_write_checkpoint(const rondo_trainer* trainer, rondo_write_fn write,
                                            void* context, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(write);
    CallerSink sink(write, context);
    return trainer->trainer.SaveCheckpoint(sink);
  });
}

rondo_status rondo_trainer_restore_checkpoint(rondo_trainer* trainer, const void* bytes,
                                              size_t size, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE_ARRAY(bytes, size);
    return trainer->trainer.RestoreCheckpoint({static_cast<const std::byte*>(bytes), size});
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
