#include "rondo/training_run.h"

#include <cmath>
#include <optional>

#include "base/error.h"
#include "passes/canonical/parameters.h"
#include "rondo/host.h"
#include "sdk/host/training/checked_model.h"
#include "sdk/host/training/checkpoint_files.h"
#include "sdk/host/training/epoch_log.h"
#include "sdk/host/training/version1_data_id.h"
#include "sdk/model_access.h"
#include "sdk/training/checkpoint.h"

namespace rondo {
namespace {

Status CheckRunOptions(const TrainingRunOptions& options) {
  const struct {
    bool holds;
    const char* rule;
  } checks[] = {
      {!options.output.empty(), "a run needs an `output`, such as tuned.circle"},
      {options.checkpoint_every >= 0, "`checkpoint_every` must not be negative"},
      {!options.checkpoint.empty() || (!options.resume && options.checkpoint_every == 0),
       "`resume` and `checkpoint_every` need a `checkpoint`"},
  };
  for (const auto& check : checks) {
    if (!check.holds) return InvalidArgument("%s", check.rule);
  }
  return {};
}

// Holds a run's files, and writes them between its steps.
class GuardedRun final : private FitObserver {
 public:
  GuardedRun(Trainer& trainer, const TrainingRunOptions& options)
      : trainer_(trainer), options_(options) {}

  Result<TrainingRunReport> Run(const DataSet& data, FitOptions fit, const LazyId& version1_id) {
    RONDO_TRY(ClaimFiles());
    RONDO_TRY(RehearseSaving(trainer_, data, options_));
    if (adapter_) RONDO_TRY(trainer_.SaveAdapter().status());
    if (checkpoint_) {
      RONDO_TRY(options_.resume ? ResumeFrom(*checkpoint_, trainer_, fit.data_id, version1_id)
                                : CheckNoWorkIsLost(*checkpoint_));
    }
    observer_ = std::exchange(fit.observer, static_cast<FitObserver*>(this));
    TrainingRunReport report;
    RONDO_ASSIGN(report.fit, trainer_.Fit(data, fit));
    if (report.fit.end == FitEnd::kInterrupted) return Suspend(std::move(report));

    AddNotes(report);
    const Result<Bytes> file = CheckedFile(trainer_, data, options_, report);
    if (file.ok()) {
      // First, so that a run which is killed just as it has replaced its own model can go on.
      Amend(report, [&](std::span<std::byte> bytes) { return NoteSavedFile(bytes, file->view()); });
      RONDO_TRY(output_->Replace(file->view()));
      if (adapter_) {
        RONDO_ASSIGN(const std::vector<std::byte> adapter, trainer_.SaveAdapter());
        RONDO_TRY(adapter_->Replace(adapter));
      }
    }
    // A run that came out worse is finished too: the next try may take its checkpoint's place.
    if (file.ok() || report.loss > report.original_loss || std::isnan(report.loss))
      Amend(report, MarkRunFinished);
    RONDO_TRY(file.status());
    return report;
  }

 private:
  // Always in this order, so that of two like runs one gets all the files.
  Status ClaimFiles() {
    std::vector<std::string> taken = FilesOf(trainer_.model());
    // The output alone may replace the model, unless there is to be an adapter for that.
    const std::string model =
        taken.empty() || !options_.adapter.empty() ? "" : std::exchange(taken[0], "");
    taken.insert(taken.end(), options_.inputs.begin(), options_.inputs.end());
    RONDO_ASSIGN(output_, Destination::Claim(options_.output, taken));
    taken.insert(taken.end(), {model, options_.output});
    if (!options_.checkpoint.empty()) {
      RONDO_ASSIGN(checkpoint_, Destination::Claim(options_.checkpoint, taken));
    }
    taken.push_back(options_.checkpoint);
    if (!options_.log.empty()) {
      RONDO_ASSIGN(log_, EpochLog::Claim(options_.log, taken));
    }
    taken.push_back(options_.log);
    if (!options_.adapter.empty()) {
      RONDO_ASSIGN(adapter_, Destination::Claim(options_.adapter, taken));
    }
    return {};
  }

  void OnStart(const Progress& progress, std::size_t samples) override {
    if (observer_ != nullptr) observer_->OnStart(progress, samples);
  }

  bool OnStep(const Progress& progress) override {
    const bool due =
        options_.checkpoint_every > 0 && progress.step % options_.checkpoint_every == 0;
    return (observer_ == nullptr || observer_->OnStep(progress)) && (!due || KeepCheckpoint());
  }

  bool OnEpoch(const Progress& progress) override {
    const bool go_on = observer_ == nullptr || observer_->OnEpoch(progress);
    if (log_) failure_ = log_->Add(progress);
    return go_on && failure_.ok() && KeepCheckpoint();
  }

  bool KeepCheckpoint() {
    if (checkpoint_) failure_ = WriteCheckpoint(trainer_, *checkpoint_);
    return failure_.ok();
  }

  // The model matters more than a note in the checkpoint, so a failure does not end the run.
  void Amend(TrainingRunReport& report, const std::function<Status(std::span<std::byte>)>& amend) {
    const Status status = checkpoint_ ? AmendCheckpoint(*checkpoint_, amend) : Status();
    if (!status.ok())
      report.notes.push_back(Format("The checkpoint was not updated: %s.", status.message()));
  }

  // Saves the work of a fit that the observer interrupted, or a file that could not be written.
  Result<TrainingRunReport> Suspend(TrainingRunReport report) {
    if (checkpoint_) {
      RONDO_TRY(WriteCheckpoint(trainer_, *checkpoint_));
      report.checkpoint = options_.checkpoint;
    } else {
      RONDO_ASSIGN(report.checkpoint, WriteSpareCheckpoint(trainer_, options_.output));
    }
    if (failure_.ok()) return report;
    return Status(failure_.code(), Format("%s; the work so far is in the checkpoint %s",
                                          failure_.message(), report.checkpoint.c_str()));
  }

  void AddNotes(TrainingRunReport& report) const {
    const Progress& progress = report.fit.progress;
    std::vector<std::string>& notes = report.notes;
    if (const int absent = CountAbsentBiases(ModelAccess::GraphOf(trainer_.model()));
        absent > 0 && !trainer_.options().add_biases) {
      notes.push_back(Format(
          "The model lacks %d of its layers' biases, and they stay absent; `add_biases` adds them.",
          absent));
    }
    if (progress.skipped > 0) {
      notes.push_back(Format("Skipped %lld batches whose loss or gradient was not finite.",
                             static_cast<long long>(progress.skipped)));
    }
    if (report.fit.end == FitEnd::kStoppedEarly) {
      notes.push_back(
          Format("Stopped early: no better validation loss since epoch %d.", progress.best_epoch));
    }
    if (!trainer_.options().keep_best) return;
    notes.push_back(progress.best_epoch == 0
                        ? "No epoch validated better than the original weights, so those are kept."
                        : Format("Keeping the weights of epoch %d, which validated best.",
                                 progress.best_epoch));
  }

  Trainer& trainer_;
  const TrainingRunOptions& options_;
  FitObserver* observer_ = nullptr;  // The caller's.
  std::optional<Destination> output_;
  std::optional<Destination> checkpoint_;
  std::optional<Destination> adapter_;
  std::optional<EpochLog> log_;
  Status failure_;  // What made this object interrupt the fit.
};

}  // namespace

Result<ValidationSplit> SplitForValidation(const Trainer& trainer, const DataSet& data,
                                           const FitOptions& fit, double share) {
  if (!(share >= 0 && share < 1))
    return InvalidArgument("`validation_split` must be at least 0 and below 1");
  if (fit.validation != nullptr)
    return InvalidArgument("give `validation_split` or validation data, not both");
  const auto held = static_cast<std::size_t>(std::lround(share * static_cast<double>(data.size())));
  if (held == 0 || held == data.size()) {
    return InvalidArgument("a `validation_split` of %g of %zu samples leaves none to %s on", share,
                           data.size(), held == 0 ? "validate" : "train");
  }
  // Files are often sorted by class, so their end would be no fair sample.
  const DataSet mixed = trainer.options().stream ? data : data.Shuffled(fit.seed);
  return ValidationSplit{mixed.Slice(0, data.size() - held), mixed.Slice(data.size() - held, held),
                         fit.data_id + fit.seed};
}

Result<TrainingRunReport> FitAndSave(Trainer& trainer, const DataSet& data, const FitOptions& fit,
                                     const TrainingRunOptions& options) {
  RONDO_TRY(CheckRunOptions(options));
  GuardedRun run(trainer, options);
  const LazyId version1_id = [&] {
    return Version1DataId(trainer, data, fit, options.validation_split > 0);
  };
  if (options.validation_split == 0) return run.Run(data, fit, version1_id);

  RONDO_ASSIGN(const ValidationSplit split,
               SplitForValidation(trainer, data, fit, options.validation_split));
  FitOptions validating = fit;
  validating.validation = &split.validation;
  validating.data_id = split.data_id;
  return run.Run(split.training, validating, version1_id);
}

}  // namespace rondo
