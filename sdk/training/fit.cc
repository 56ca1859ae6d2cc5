// Epochs, shuffling, validation and early stopping. All that a Fit knows is in FitState, and is
// whole whenever the observer is called, so a checkpoint from there resumes exactly.

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "sdk/training/sample_source.h"
#include "sdk/training/trainer_impl.h"

namespace rondo {

Status Trainer::Impl::StartFit(const DataSet& data, const FitOptions& fit_options) {
  if (fit_options.epochs < 0 || fit_options.patience < 0)
    return InvalidArgument("the epochs and the patience must not be negative");
  if (held_samples > 0) return InvalidArgument("gradients are held: call Update before Fit");
  RONDO_TRY(SampleSource::Check(data, training));
  const DataSet* const validation = fit_options.validation;
  if (validation != nullptr) {
    RONDO_TRY(WithContext(SampleSource::Check(*validation, training), "validation"));
  } else if (options.keep_best || fit_options.patience > 0) {
    return InvalidArgument("early stopping and keeping the best weights need validation data");
  }

  const bool shuffle = fit_options.shuffle && !options.stream;
  const FitState fresh{data.size(), fit_options.data_id, shuffle ? fit_options.seed : 0,
                       shuffle ? 1U : 0U};
  if (fit.data_size != 0) {
    if (fit.data_size != fresh.data_size) {
      return InvalidArgument("the run to be continued had %lu samples, not %lu",
                             static_cast<unsigned long>(fit.data_size),
                             static_cast<unsigned long>(fresh.data_size));
    }
    if (fit.data_id != fresh.data_id)
      return InvalidArgument("the run to be continued had other data, or another split of it");
    if (fit.seed != fresh.seed || fit.shuffle != fresh.shuffle ||
        (fit.validation.samples > 0) != (validation != nullptr)) {
      return InvalidArgument("the run to be continued had another seed, shuffling or validation");
    }
    return {};
  }
  fit = fresh;
  fit.first_step = step;
  fit.best_loss = std::numeric_limits<float>::infinity();
  std::copy_n(weights().data(), best_weights().size(), best_weights().data());
  Status status = validation != nullptr ? Validate(*validation) : Status();
  if (!status.ok()) fit = {};
  return status;
}

Status Trainer::Impl::Validate(const DataSet& data) {
  const Result<Totals> totals = runner.Run({.data = data, .count = data.size()});
  RONDO_TRY(WithContext(totals.status(), "validation"));
  if (totals->samples == 0) return InvalidArgument("no validation sample has a label");
  fit.validation = *totals;
  if (const float loss = totals->Means().loss; loss < fit.best_loss) {
    fit.best_loss = loss;
    fit.best_epoch = fit.epoch;
    std::copy_n(weights().data(), best_weights().size(), best_weights().data());
  }
  return {};
}

Status Trainer::Impl::FitBatch(const DataSet& data, const FitOptions& fit_options) {
  if (fit.position == 0) {
    fit.training = {};
    runner.ResetStreams();
  }
  const auto first = static_cast<std::size_t>(fit.position);
  Job job{data,
          first,
          std::min<std::size_t>(options.batch_size, data.size() - first),
          {},
          /*backward=*/true};
  if (fit.shuffle != 0)
    job.order = Permutation(data.size(), Random(Random(fit.seed).Next() + fit.epoch).Next());

  const auto batches = static_cast<std::int64_t>((data.size() - 1) / options.batch_size + 1);
  const std::int64_t position = options.schedule.total_steps > 0 ? step : step - fit.first_step;
  const Result<Totals> totals = Accumulate(job);
  Status status = totals.ok() ? Update(position, batches * fit_options.epochs) : totals.status();
  if (status.ok()) {
    fit.training.Add(*totals);
  } else if (status.code() == StatusCode::kNotFinite) {
    ++fit.skipped;
  } else {
    return status;
  }

  fit.position += job.count;
  if (fit.position < data.size()) return {};
  fit.position = 0;
  ++fit.epoch;
  if (fit.training.samples == 0 && fit.skipped == 0)
    return InvalidArgument("no sample has a label");
  if (fit.training.samples == 0)
    return WithContext(
        status.ok() ? Status(StatusCode::kNotFinite, "a loss is not finite") : status,
        "every batch of epoch %d failed", static_cast<int>(fit.epoch));
  return fit_options.validation != nullptr ? Validate(*fit_options.validation) : Status();
}

const Model& Trainer::model() const { return impl_->training.model; }
const TrainerOptions& Trainer::options() const { return impl_->options; }

Progress Trainer::progress() const {
  const FitState& fit = impl_->fit;
  Progress result{fit.epoch,          static_cast<std::size_t>(fit.position),
                  impl_->step,        fit.skipped,
                  impl_->latest_rate, fit.training.Means()};
  if (fit.validation.samples > 0) result.validation = fit.validation.Means();
  result.best_epoch = fit.best_epoch;
  return result;
}

Result<FitReport> Trainer::Fit(const DataSet& data, const FitOptions& options) {
  Impl& impl = *impl_;
  const FitState& fit = impl.fit;
  RONDO_TRY(impl.StartFit(data, options));
  if (options.observer != nullptr) options.observer->OnStart(progress(), data.size());
  const auto out_of_patience = [&] {
    return options.patience > 0 && fit.epoch - fit.best_epoch >= options.patience;
  };
  Status status;
  while (fit.epoch < options.epochs && !out_of_patience()) {
    status = impl.FitBatch(data, options);
    if (!status.ok()) break;
    if (options.observer == nullptr) continue;
    const bool go_on = fit.position == 0 ? options.observer->OnEpoch(progress())
                                         : options.observer->OnStep(progress());
    if (!go_on) return FitReport{FitEnd::kInterrupted, progress()};
  }

  // Also after a failure: the caller is left with the best weights, and free to start another Fit.
  const FitReport report{fit.epoch < options.epochs ? FitEnd::kStoppedEarly : FitEnd::kFinished,
                         progress()};
  std::copy_n(impl.best_weights().data(), impl.best_weights().size(), impl.weights().data());
  impl.runner.WeightsChanged();
  impl.fit = {};
  if (!status.ok()) return status;
  return report;
}

}  // namespace rondo
