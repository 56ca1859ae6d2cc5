// A fit, in memory or with the files and guards of `rondo train`.

#include <cmath>

#include "binding/trainer.h"
#include "rondo/training_run.h"
#include "rondo/try.h"

namespace rondo::python {
namespace {

class ProgressRelay final : public FitObserver {
 public:
  ProgressRelay(LongCall& call, nb::handle on_progress, int epochs)
      : call_(call), on_progress_(on_progress), epochs_(epochs) {}

  void OnStart(const Progress& progress, std::size_t samples) override {
    samples_ = samples;
    Tell("start", progress);
  }
  bool OnStep(const Progress& progress) override {
    return !call_.has_thrown() && (!call_.IsDue() || Tell("step", progress));
  }
  bool OnEpoch(const Progress& progress) override { return Tell("epoch", progress); }

 private:
  bool Tell(const char* event, const Progress& progress) {
    bool go_on = false;
    call_.InPython([&] {
      go_on = nb::cast<bool>(on_progress_(event, RecordOf(progress), epochs_, samples_));
    });
    return go_on;
  }

  LongCall& call_;
  nb::handle on_progress_;
  int epochs_;
  std::size_t samples_ = 0;
};

TrainingRunOptions ReadRunOptions(const Fields& fields) {
  TrainingRunOptions options{.load = ReadLoadOptions(fields)};
  fields.Read("output", options.output);
  fields.Read("checkpoint", options.checkpoint);
  fields.Read("checkpoint_every", options.checkpoint_every);
  fields.Read("resume", options.resume);
  fields.Read("log", options.log);
  fields.Read("save_adapter", options.adapter);
  fields.Read("validation_split", options.validation_split);
  fields.Read("allow_worse", options.allow_worse);
  fields.Read("inputs", options.inputs);
  return options;
}

// Empty unless the trainer's model is a classifier of a size that can be drawn.
Result<std::vector<std::uint32_t>> ConfusionOn(Trainer& trainer, const DataSet& data) {
  constexpr std::size_t kMostClasses = 256;
  const std::size_t classes = trainer.class_count();
  std::vector<std::uint32_t> confusion(classes <= kMostClasses ? classes * classes : 0);
  if (!confusion.empty()) RONDO_TRY(trainer.Evaluate(data, confusion).status());
  return confusion;
}

}  // namespace

nb::dict RecordOf(const Progress& progress) {
  const nb::object validation =
      progress.validation ? nb::object(RecordOf(*progress.validation)) : nb::none();
  return Record({{"epoch", progress.epoch},
                 {"position", progress.position},
                 {"step", progress.step},
                 {"skipped", progress.skipped},
                 {"learning_rate", progress.learning_rate},
                 {"training", RecordOf(progress.training)},
                 {"validation", validation},
                 {"best_epoch", progress.best_epoch}});
}

nb::dict FitTrainer(HeldTrainer& held, const HeldExamples& examples, nb::dict options,
                    nb::callable on_progress) {
  const InUse in_use = held.Use();
  Trainer& trainer = held.trainer;
  const Fields fields(std::move(options));
  const TrainingRunOptions run = ReadRunOptions(fields);
  FitOptions fit = ReadFitOptions(trainer.model(), fields);
  fit.validation = examples.examples.validation();
  fit.data_id = examples.examples.data_id();
  LongCall call;
  ProgressRelay relay(call, on_progress, fit.epochs);
  fit.observer = &relay;

  const DataSet& data = examples.examples.data();
  std::optional<ValidationSplit> split;
  if (run.validation_split != 0)
    split = Take(SplitForValidation(trainer, data, fit, run.validation_split));
  const DataSet* const validation = split ? &split->validation : fit.validation;
  const auto fit_in_memory = [&]() -> Result<TrainingRunReport> {
    fit.validation = validation;
    if (split) fit.data_id = split->data_id;
    RONDO_ASSIGN(const FitReport fitted, trainer.Fit(split ? split->training : data, fit));
    return TrainingRunReport{.fit = fitted, .loss = NAN, .original_loss = NAN};
  };
  const bool has_files = !run.output.empty() || !run.checkpoint.empty() || !run.log.empty() ||
                         !run.adapter.empty() || run.resume || run.checkpoint_every != 0;
  call.set_polls(false);
  const TrainingRunReport report = Take(
      call.Run([&] { return has_files ? FitAndSave(trainer, data, fit, run) : fit_in_memory(); }));

  nb::object exception = nb::none();
  try {
    call.Rethrow();
  } catch (const nb::python_error& error) {
    exception = nb::borrow(error.value());
  }
  std::vector<std::uint32_t> confusion;
  if (report.fit.end != FitEnd::kInterrupted && exception.is_none())
    confusion = WithoutGil([&] { return ConfusionOn(trainer, validation ? *validation : data); });
  constexpr const char* kEnds[] = {"finished", "stopped_early", "interrupted"};
  return Record({{"end", std::string(kEnds[static_cast<int>(report.fit.end)])},
                 {"progress", RecordOf(report.fit.progress)},
                 {"checkpoint", report.checkpoint},
                 {"saved_loss", report.loss},
                 {"original_loss", report.original_loss},
                 {"notes", TupleOf(report.notes)},
                 {"confusion", TupleOf(confusion)},
                 {"exception", exception}});
}

}  // namespace rondo::python
