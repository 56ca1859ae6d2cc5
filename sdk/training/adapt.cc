// The procedure of optim/adapt/, on a Trainer.

#include "rondo/adapt.h"

#include <algorithm>

#include "base/error.h"
#include "optim/adapt/procedure.h"
#include "sdk/training/adapt_setup.h"
#include "sdk/training/sample_source.h"
#include "sdk/training/trainer_impl.h"

namespace rondo {
namespace {

static_assert(static_cast<int>(AdaptOutcome::kNoEvidence) ==
              static_cast<int>(adapt::Outcome::kNoEvidence));

// The learner of one run.
class TrainerLearner final : private SampleReader, private CustomLoss {
 public:
  // `buffers` has one for each input and target of an example.
  TrainerLearner(const AdaptSetup& setup, Trainer& trainer, std::span<ConstBuffer> buffers,
                 const DataSet& owned, const DataSet* kept)
      : setup_(setup),
        trainer_(trainer),
        owned_(owned),
        kept_(kept),
        sample_{buffers.first(setup.examples.inputs.size()),
                buffers.subspan(setup.examples.inputs.size())} {}

  std::span<float> weights() const { return inside().weights(); }
  std::span<const float> shipped() const { return inside().best_weights(); }
  void WeightsChanged() const { inside().runner.WeightsChanged(); }
  void ResetOptimizer() const {
    std::ranges::fill(inside().optimizer_state(), 0.0F);
    inside().DropGradients();
    inside().step = 0;
  }

  bool Read(std::uint32_t index, adapt::Example& example) {
    const DataSet& data = index < owned_.size() ? owned_ : *kept_;
    const Status read = SampleSource::Read(data, setup_.examples, PlaceOf(index), sample_);
    example = {sample_.inputs[0].data, sample_.targets[0].data, sample_.length, sample_.weight};
    return Holds(About(index, read));
  }

  bool Score(adapt::Batch& batch) {
    batch_ = &batch;
    const auto size = static_cast<std::size_t>(batch.size());
    if (setup_.task.classifies()) {
      return Holds(inside()
                       .runner.Run({.data = {size, *this}, .count = size, .custom_loss = this})
                       .status());
    }
    // The trainer tells only the sum of the losses. It is asked for each by the example's place, so
    // that an error names that.
    for (int slot = 0; slot < batch.size(); ++slot) {
      const std::size_t place = PlaceOf(batch.draw(slot).index);
      only_slot_ = slot;
      const Result<Totals> totals =
          inside().runner.Run({.data = {place + 1, *this}, .first = place, .count = 1});
      only_slot_ = -1;
      if (!Holds(totals.status())) return false;
      const float loss = static_cast<float>(totals->loss) / batch.draw(slot).weight;
      batch.Judge(slot, {&loss, 1}, {});
    }
    return true;
  }

  bool Step(adapt::Batch& batch, std::uint32_t position, std::uint32_t length) {
    batch_ = &batch;
    const auto size = static_cast<std::size_t>(batch.size());
    Status status = trainer_.Accumulate({size, *this}, this).status();
    if (status.ok()) status = inside().Update(position, length);
    return status_.ok() && (status.code() == StatusCode::kNotFinite || Holds(status));
  }

  // The first failure.
  const Status& status() const { return status_; }
  Status About(std::uint32_t index, const Status& failure) const {
    return WithContext(failure, "%ssample %lu", index < owned_.size() ? "" : "`keep`: ",
                       static_cast<unsigned long>(failure.ok() ? 0 : PlaceOf(index)));
  }

 private:
  decltype(TrainerAccess::ImplOf(std::declval<Trainer>())) inside() const {
    return TrainerAccess::ImplOf(trainer_);
  }
  std::size_t PlaceOf(std::uint32_t index) const {
    return index < owned_.size() ? SampleSource::Locate(owned_, index)
                                 : SampleSource::Locate(*kept_, index - owned_.size());
  }
  bool Holds(const Status& outcome) {
    if (status_.ok() && !outcome.ok()) status_ = outcome;
    return outcome.ok();
  }

  Status Read(std::size_t slot, Sample& sample) override {
    const adapt::Example example =
        batch_->Fetch(only_slot_ >= 0 ? only_slot_ : static_cast<int>(slot), *this);
    RONDO_TRY(status_);
    std::ranges::copy(sample_.inputs, sample.inputs.begin());
    std::copy_n(sample_.targets.begin(), sample.targets.size(), sample.targets.begin());
    sample.inputs[0].data = example.x;
    sample.length = example.length;
    if (!setup_.task.classifies()) sample.weight = example.weight;
    return {};
  }

  float Compute(std::size_t slot, int /*output*/, std::span<const float> values,
                std::span<float> gradient) override {
    batch_->Judge(static_cast<int>(slot), values, gradient);
    return 0;
  }

  const AdaptSetup& setup_;
  Trainer& trainer_;
  const DataSet& owned_;
  const DataSet* kept_;
  Sample sample_;  // The example that was read last.
  adapt::Batch* batch_ = nullptr;
  int only_slot_ = -1;
  Status status_;
};

Status Explain(const adapt::Report& report, const TrainerLearner& learner, int classes) {
  switch (report.problem) {
    case adapt::Problem::kNone:
    case adapt::Problem::kLearner:
      return learner.status();
    case adapt::Problem::kLabelOutOfRange:
      return learner.About(report.example,
                           InvalidArgument("label %d is outside the model's %d classes",
                                           static_cast<int>(report.value), classes));
    case adapt::Problem::kNotFinite:
      return learner.About(
          report.example, {StatusCode::kNotFinite, "the shipped model's loss on it is not finite"});
    case adapt::Problem::kNoLabels:
      return InvalidArgument("no sample has a label");
    case adapt::Problem::kNewClassUnshown:
      break;
  }
  return InvalidArgument("the new class %d has no example", static_cast<int>(report.value));
}

Result<float> LossOn(const Model& model, const AdaptSetup& setup, const DataSet& examples) {
  TrainerOptions options = setup.options;
  options.loss = setup.examples.outputs[0].loss;
  options.trainable = "none";
  options.batch_size = 1;
  options.memory_budget = 0;
  options.arena = {};
  RONDO_ASSIGN(Trainer evaluator, Trainer::Prepare(model, options));
  RONDO_ASSIGN(const Metrics metrics, evaluator.Evaluate(examples));
  return metrics.loss;
}

}  // namespace

struct Adaptation::Impl {
  AdaptSetup setup;
  Trainer trainer;
  std::size_t max_examples;
  std::optional<DataSet> keep;
  std::vector<ConstBuffer> buffers;
};

Result<Adaptation> Adaptation::Prepare(const Model& model, std::size_t max_examples,
                                       const AdaptOptions& options) {
  RONDO_ASSIGN(const Model grown, WithNewClasses(model, options.new_classes));
  RONDO_ASSIGN(AdaptSetup setup, SetUpAdaptation(grown, options));
  std::optional<DataSet> keep;
  if (options.keep != nullptr) {
    RONDO_TRY(WithContext(SampleSource::Check(*options.keep, setup.examples), "`keep`"));
    keep = *options.keep;
  }
  const std::size_t all = SaturatingAdd(max_examples, keep ? keep->size() : 0);
  if (all > kMostAdaptExamples) {
    return InvalidArgument("adapting takes at most %lu examples",
                           static_cast<unsigned long>(kMostAdaptExamples));
  }
  TrainerOptions settings = setup.options;
  settings.keep_best = true;  // That copy holds the shipped weights.
  RONDO_ASSIGN(Trainer trainer, TrainerAccess::Prepare(setup.model, settings,
                                                       adapt::WorkspaceBytes(setup.task, all)));
  TrainerAccess::ImplOf(trainer).new_classes = options.new_classes;
  std::vector<ConstBuffer> buffers(setup.examples.inputs.size() + setup.examples.targets.size());
  return Adaptation(std::make_unique<Impl>(
      Impl{std::move(setup), std::move(trainer), max_examples, keep, std::move(buffers)}));
}

Adaptation::Adaptation(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Adaptation::Adaptation(Adaptation&& other) noexcept = default;
Adaptation& Adaptation::operator=(Adaptation&& other) noexcept = default;
Adaptation::~Adaptation() = default;

const Trainer& Adaptation::trainer() const { return impl_->trainer; }
std::span<const TensorInfo> Adaptation::targets() const { return impl_->setup.examples.targets; }

Result<AdaptReport> Adaptation::Run(const DataSet& examples) {
  auto& [setup, trainer, max_examples, keep, buffers] = *impl_;
  auto& inside = TrainerAccess::ImplOf(trainer);
  std::ranges::copy(inside.best_weights(), inside.weights().begin());
  RONDO_TRY(SampleSource::Check(examples, setup.examples));
  if (examples.size() > max_examples) {
    return InvalidArgument("got %lu examples, but was prepared for %lu",
                           static_cast<unsigned long>(examples.size()),
                           static_cast<unsigned long>(max_examples));
  }
  TrainerLearner learner(setup, trainer, buffers, examples, keep ? &*keep : nullptr);
  const adapt::Counts counts{static_cast<std::uint32_t>(examples.size()),
                             static_cast<std::uint32_t>(keep ? keep->size() : 0)};
  const adapt::Report done =
      adapt::Procedure(setup.task, learner, counts, setup.options.seed,
                       adapt::Workspace(inside.arena.data() + inside.plan.layout.reserved))
          .Run();
  RONDO_TRY(Explain(done, learner, setup.task.classes));
  AdaptReport report{.outcome = static_cast<AdaptOutcome>(done.outcome),
                     .share = done.share,
                     .loss_before = done.loss_before,
                     .loss_after = done.loss_after,
                     .examples = done.examples,
                     .doubted = done.doubted,
                     .classes = setup.task.classes,
                     .classes_shown = done.classes_shown,
                     .folds = done.folds,
                     .steps = done.steps,
                     .arena_bytes = trainer.plan().arena_bytes};
  if (setup.task.classifies()) {
    report.accuracy_before = done.accuracy_before;
    report.accuracy_after = done.accuracy_after;
  }
  return report;
}

// The guard has judged weights in float32. Narrower ones must still do better than the shipped.
Result<Adapted> Adaptation::Finish(const DataSet& examples, const AdaptReport& report) {
  const AdaptSetup& setup = impl_->setup;
  Adapted adapted{setup.model, report};
  if (report.outcome == AdaptOutcome::kAdapted) {
    RONDO_ASSIGN(adapted.model, trainer().ToModel());
    const auto is_narrow = [](const TensorInfo& one) { return one.type != DType::kFloat32; };
    if (std::ranges::any_of(setup.model.parameters(), is_narrow)) {
      RONDO_ASSIGN(const float before, LossOn(setup.model, setup, examples));
      RONDO_ASSIGN(const float after, LossOn(adapted.model, setup, examples));
      if (!(after < before)) {
        auto& inside = TrainerAccess::ImplOf(trainer());
        std::ranges::copy(inside.best_weights(), inside.weights().begin());
        adapted.model = setup.model;
        adapted.report.outcome = AdaptOutcome::kLostInRounding;
        adapted.report.share = 0;
        adapted.report.loss_after = report.loss_before;
        adapted.report.accuracy_after = report.accuracy_before;
      }
    }
  }
  if (setup.options.rank > 0) {
    RONDO_ASSIGN(adapted.adapter, trainer().SaveAdapter());
  }
  return adapted;
}

Result<Adapted> Adapt(const Model& model, const DataSet& examples, const AdaptOptions& options) {
  RONDO_ASSIGN(Adaptation adaptation, Adaptation::Prepare(model, examples.size(), options));
  RONDO_ASSIGN(const AdaptReport report, adaptation.Run(examples));
  return adaptation.Finish(examples, report);
}

}  // namespace rondo
