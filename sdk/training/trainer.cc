// Preparing a trainer, taking steps, and getting at its weights.

#include <algorithm>
#include <cmath>

#include "base/built_ops.h"
#include "base/error.h"
#include "ops/linear/low_rank.h"
#include "optim/clipping.h"
#include "sdk/guarded.h"
#include "sdk/model_access.h"
#include "sdk/training/losses.h"
#include "sdk/training/options.h"
#include "sdk/training/teacher.h"
#include "sdk/training/trainable.h"
#include "sdk/training/trainer_impl.h"

namespace rondo {
namespace {

bool AllFinite(std::span<const float> values) { return std::isfinite(optim::GlobalNorm(values)); }

Status NotFinite(const char* what) {
  return {StatusCode::kNotFinite, Format("the %s is not finite, so the weights are unchanged; "
                                         "check the data, or lower the learning rate",
                                         what)};
}

// A call that is only partly filled moves on just the front of each state, so that must be where
// the first streams lie: the batch must be the first axis, and no other may be mistaken for it.
Status CheckPartialCall(const TrainingGraph& training, std::size_t samples) {
  const int batch = training.samples_per_call;
  if (samples % batch == 0) return {};
  for (const Variable& variable : training.graph.variables) {
    const Shape& shape = variable.initial.shape;
    const int* const first = std::find_if(shape.begin(), shape.end(), [](int n) { return n > 1; });
    if (first != shape.end() && *first == batch &&
        std::find(first + 1, shape.end(), batch) >= shape.end() - 1)
      continue;
    return InvalidArgument(
        "state '%s' is %s, so a step must take the streams %d at a time, not %lu",
        variable.name.c_str(), shape.ToString().c_str(), batch,
        static_cast<unsigned long>(samples));
  }
  return {};
}

Result<std::pair<TrainingGraph, MemoryPlan>> MakePlan(const Model& model,
                                                      const TrainerOptions& options,
                                                      std::size_t reserved_bytes = 0) {
  RONDO_TRY(CheckOptions(options));
  RONDO_ASSIGN(TrainingGraph training, BuildTrainingGraph(model, options));
  training.reserved_bytes = reserved_bytes;
  RONDO_ASSIGN(MemoryPlan plan, PlanMemory(training, options));
  return std::pair(std::move(training), std::move(plan));
}

// The options hold models too.
template <class Body>
auto Guarded(const Model& model, const TrainerOptions& options, const Body& body) {
  HeapGuard guard;
  return guard.Run([&] {
    WatchCounts(guard, model);
    for (const LossGraph& graph : options.loss_graphs) {
      guard.WatchCount(LossGraphAccess::PointerOf(graph));
      WatchCounts(guard, LossGraphAccess::ImplOf(graph).model);
    }
    if (options.teacher) {
      guard.WatchCount(TeacherAccess::PointerOf(*options.teacher));
      WatchCounts(guard, TeacherAccess::ImplOf(*options.teacher).model);
    }
    return body();
  });
}

}  // namespace

Trainer::Impl::Impl(const Model& model, TrainingGraph graph, MemoryPlan memory,
                    const TrainerOptions& given, Arena block)
    : training(std::move(graph)),
      plan(std::move(memory)),
      options(given),
      config(OptimizerConfig(given)),
      arena(std::move(block)),
      runner(training, plan, options, arena.data()),
      identity(IdentifyRun(model, training)) {
  float* next = weights().data();
  for (const Parameter& parameter : training.graph.parameters) {
    const Tensor& tensor = training.graph.tensors[parameter.tensor];
    next = std::copy(tensor.values<float>().begin(), tensor.values<float>().end(), next);
    parameters.push_back(InfoOf(parameter.name, tensor));
  }
  std::copy_n(weights().data(), best_weights().size(), best_weights().data());
  std::fill_n(optimizer_state().data(), optimizer_state().size(), 0.0F);
  // The program has taken over all else, including the constants.
  training.graph = {.variables = std::move(training.graph.variables)};
}

Result<Trainer::Impl::Part> Trainer::Impl::PartOf(std::string_view name, std::size_t size) const {
  Part part;
  const Result<int> index = FindParameter(parameters, name, size);
  if (index.ok()) {
    for (int i = 0; i < *index; ++i) part.first += parameters[i].shape.size();
    return part;
  }
#if RONDO_CONVERSION
  const Graph& graph = ModelAccess::GraphOf(training.model);
  if (const std::optional<Tensor> view = FindView(graph, identity.former.get(), name)) {
    const TensorInfo info = InfoOf(view->name, *view);
    RONDO_TRY(FindParameter({&info, 1}, info.name, size).status());
    if (training.adapted.empty()) part.places = WeightsOfView(graph, training.trainable, *view);
    if (!part.places.empty()) return part;
  }
#endif
  return WithContext(index.status(), "among what this trainer trains");
}

Result<Totals> Trainer::Impl::Accumulate(Job job) {
  if (parameters.empty()) return InvalidArgument("no parameter is trainable");
  if (!holds_gradients) taken_samples = 0;
  job.step = step;
  job.taken = std::exchange(taken_samples, taken_samples + job.count);
  Result<Totals> totals = runner.Run(job);
  if (totals.ok() && !std::isfinite(static_cast<float>(totals->loss))) totals = NotFinite("loss");
  if (totals.ok()) {
    holds_gradients = true;
    held_samples += static_cast<std::size_t>(totals->samples);
  } else {
    DropGradients();
  }
  return totals;
}

Status Trainer::Impl::Update(std::int64_t position, std::int64_t length) {
  if (!holds_gradients) return InvalidArgument("no gradients are held: call Accumulate first");
  if (held_samples == 0) {  // None had a label.
    DropGradients();
    return {};
  }
  optim::Progress progress = {step, position, length, static_cast<std::uint32_t>(held_samples)};
  if (!runner.Optimize(progress).ok()) {
    DropGradients();
    return NotFinite("gradient");
  }
  step = progress.step;
  holds_gradients = false;
  held_samples = 0;
  latest_rate = progress.rate;
  return {};
}

void Trainer::Impl::DropGradients() {
  std::fill_n(gradients().data(), gradients().size(), 0.0F);
  holds_gradients = false;
  held_samples = 0;
}

Result<Trainer> Trainer::Prepare(const Model& model, const TrainerOptions& options) {
  return TrainerAccess::Prepare(model, options, 0);
}

Result<Trainer> TrainerAccess::Prepare(const Model& model, const TrainerOptions& options,
                                       std::size_t reserved_bytes) {
  return Guarded(model, options, [&]() -> Result<Trainer> {
    RONDO_ASSIGN(auto planned, MakePlan(model, options, reserved_bytes));
    RONDO_ASSIGN(Arena arena,
                 Arena::BorrowOrAllocate(options.arena, planned.second.summary.arena_bytes));
    auto impl = std::make_unique<Trainer::Impl>(
        model, std::move(planned.first), std::move(planned.second), options, std::move(arena));
    RONDO_TRY(impl->runner.SetUp());
    impl->plan.program.ReleaseFoldedConstants();
    return Trainer(std::move(impl));
  });
}

Result<TrainingPlan> Trainer::Plan(const Model& model, const TrainerOptions& options) {
  return Guarded(model, options, [&]() -> Result<TrainingPlan> {
    RONDO_ASSIGN(const auto planned, MakePlan(model, options));
    return planned.second.summary;
  });
}

Trainer::Trainer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const TrainingPlan& Trainer::plan() const { return impl_->plan.summary; }
std::span<const TensorInfo> Trainer::inputs() const { return impl_->training.inputs; }
std::span<const TensorInfo> Trainer::targets() const { return impl_->training.targets; }
std::span<const TensorInfo> Trainer::parameters() const { return impl_->parameters; }
Loss Trainer::loss() const { return impl_->training.outputs[0].loss; }

int Trainer::class_count() const { return ClassCount(loss(), impl_->training.outputs[0].columns); }

Result<Metrics> Trainer::Step(const DataSet& batch, CustomLoss* custom_loss) {
  RONDO_ASSIGN(const Metrics metrics, Accumulate(batch, custom_loss));
  RONDO_TRY(Update());
  return metrics;
}

Result<Metrics> Trainer::Accumulate(const DataSet& batch, CustomLoss* custom_loss) {
  if (IsBuilt("VIEW") && impl_->options.stream) {
    Status status = CheckPartialCall(impl_->training, batch.size());
    if (!status.ok()) {
      impl_->DropGradients();
      return status;
    }
  }
  RONDO_ASSIGN(
      const Totals totals,
      impl_->Accumulate(
          {.data = batch, .count = batch.size(), .backward = true, .custom_loss = custom_loss}));
  return totals.Means();
}

Status Trainer::Update() { return impl_->Update(impl_->step, 0); }

Result<Metrics> Trainer::Evaluate(const DataSet& data, std::span<std::uint32_t> confusion) {
  const std::size_t classes = class_count();
  if (!confusion.empty() && confusion.size() != SaturatingMultiply(classes, classes)) {
    return InvalidArgument("the confusion matrix has %lu cells, but there are %d classes",
                           static_cast<unsigned long>(confusion.size()), class_count());
  }
  std::fill(confusion.begin(), confusion.end(), 0);
  RONDO_ASSIGN(const Totals totals,
               impl_->runner.Run({.data = data, .count = data.size(), .confusion = confusion}));
  return totals.Means();
}

void Trainer::ResetState() { impl_->runner.ResetStreams(); }

Status Trainer::ReadParameter(std::string_view name, std::span<float> values) const {
  RONDO_ASSIGN(const Impl::Part part, impl_->PartOf(name, values.size()));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = impl_->weights()[part[i]];
  return {};
}

Status Trainer::WriteParameter(std::string_view name, std::span<const float> values) {
  RONDO_ASSIGN(const Impl::Part part, impl_->PartOf(name, values.size()));
  if (!AllFinite(values))
    return InvalidArgument("the values for '%s' are not all finite", std::string(name).c_str());
  for (std::size_t i = 0; i < values.size(); ++i) impl_->weights()[part[i]] = values[i];
  impl_->runner.WeightsChanged();
  return {};
}

Status Trainer::ReadGradient(std::string_view name, std::span<float> values) const {
  RONDO_ASSIGN(const Impl::Part part, impl_->PartOf(name, values.size()));
  const auto samples = static_cast<float>(std::max<std::size_t>(impl_->held_samples, 1));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = impl_->gradients()[part[i]] / samples;
  return {};
}

Result<Model> Trainer::ToModel(WeightRounding rounding) const {
  return Guarded(impl_->training.model, [&]() -> Result<Model> {
    const TrainingGraph& training = impl_->training;
    std::span<const float> weights = impl_->weights();
    std::vector<float> merged;
    if (kHasAdapters && !training.adapted.empty()) {
      merged = MergedWeights(training, parameters(), weights);
      weights = merged;
    }
    if (!AllFinite(weights))
      return Status(StatusCode::kNotFinite, "the weights have overflowed; lower the learning rate");
    RONDO_ASSIGN(Graph graph, WithWeights(training.model, training.trainable, weights,
                                          rounding == WeightRounding::kKeepUpdate));
    Model model = ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(training.model));
    ModelAccess::ImplOfNew(model).former = impl_->identity.former;
    return model;
  });
}

}  // namespace rondo
