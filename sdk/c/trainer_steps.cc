// The calls that take data: steps, fits and evaluation.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "sdk/c/caller_data.h"

namespace rondo::c {
namespace {

static_assert(RONDO_FIT_INTERRUPTED == static_cast<int>(FitEnd::kInterrupted));

rondo_metrics ToC(const Metrics& metrics) {
  return {metrics.loss, metrics.accuracy.value_or(std::numeric_limits<float>::quiet_NaN()),
          metrics.samples};
}

rondo_progress ToC(const Progress& progress) {
  return {.epoch = progress.epoch,
          .best_epoch = progress.best_epoch,
          .step = progress.step,
          .skipped = progress.skipped,
          .position = progress.position,
          .learning_rate = progress.learning_rate,
          .training = ToC(progress.training),
          .validation = ToC(progress.validation.value_or(Metrics()))};
}

class CallerObserver final : public FitObserver {
 public:
  explicit CallerObserver(const rondo_fit_options& options) : options_(options) {}

  bool OnStep(const Progress& progress) override { return Tell(options_.on_step, progress); }
  bool OnEpoch(const Progress& progress) override { return Tell(options_.on_epoch, progress); }

 private:
  bool Tell(rondo_progress_fn function, const Progress& progress) const {
    if (function == nullptr) return true;
    const rondo_progress told = ToC(progress);
    return function(options_.context, &told);
  }

  const rondo_fit_options& options_;
};

Status Accumulate(rondo_trainer* trainer, const rondo_data* batch, rondo_metrics* metrics) {
  RONDO_REQUIRE(trainer);
  CallerData data(*trainer, trainer->call_buffers);
  RONDO_ASSIGN(const DataSet samples, data.Open(batch));
  RONDO_ASSIGN(const Metrics result, trainer->trainer.Accumulate(samples, data.custom_loss()));
  if (metrics != nullptr) *metrics = ToC(result);
  return {};
}

Result<FitReport> OpenAndFit(rondo_trainer& trainer, const rondo_data* data,
                             const rondo_fit_options* options, FitFunction fit, void* context) {
  RONDO_ASSIGN(const rondo_fit_options given, ReadGrowing("rondo_fit_options", options));
  CallerObserver observer(given);
  FitOptions settings{.epochs = given.epochs != 0 ? given.epochs : trainer.default_epochs,
                      .shuffle = !given.keep_order,
                      .seed = given.seed,
                      .patience = given.patience,
                      .observer = &observer,
                      .data_id = given.data_id};
  CallerData training(trainer, trainer.fit_buffers);
  RONDO_ASSIGN(const DataSet samples, training.Open(data));
  if (given.validation == nullptr) return fit(context, trainer.trainer, samples, settings);

  CallerData validation(trainer, trainer.validation_buffers);
  const Result<DataSet> held_out = validation.Open(given.validation);
  RONDO_TRY(WithContext(held_out.status(), "validation"));
  settings.validation = &*held_out;
  return fit(context, trainer.trainer, samples, settings);
}

}  // namespace

Status Fit(rondo_trainer* trainer, const rondo_data* data, const rondo_fit_options* options,
           rondo_fit_report* report, FitFunction fit, void* context) {
  RONDO_REQUIRE(trainer);
  if (trainer->fitting) return InvalidArgument("a fit's callback cannot start another");
  trainer->fitting = true;
  const Result<FitReport> result = OpenAndFit(*trainer, data, options, fit, context);
  trainer->fitting = false;
  if (result.ok() && report != nullptr)
    *report = {static_cast<rondo_fit_end>(result->end), ToC(result->progress)};
  return result.status();
}

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_trainer_fit(rondo_trainer* trainer, const rondo_data* data,
                               const rondo_fit_options* options, rondo_fit_report* report,
                               rondo_error* error) {
  const FitFunction fit = [](void*, Trainer& self, const DataSet& samples,
                             const FitOptions& settings) { return self.Fit(samples, settings); };
  return Call(error, [&] { return Fit(trainer, data, options, report, fit, nullptr); });
}

rondo_progress rondo_trainer_progress(const rondo_trainer* trainer) {
  return trainer == nullptr ? rondo_progress() : ToC(trainer->trainer.progress());
}

rondo_status rondo_trainer_step(rondo_trainer* trainer, const rondo_data* batch,
                                rondo_metrics* metrics, rondo_error* error) {
  return Call(error, [&] {
    RONDO_TRY(Accumulate(trainer, batch, metrics));
    return trainer->trainer.Update();
  });
}

rondo_status rondo_trainer_accumulate(rondo_trainer* trainer, const rondo_data* batch,
                                      rondo_metrics* metrics, rondo_error* error) {
  return Call(error, [&] { return Accumulate(trainer, batch, metrics); });
}

rondo_status rondo_trainer_update(rondo_trainer* trainer, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    return trainer->trainer.Update();
  });
}

rondo_status rondo_trainer_evaluate(rondo_trainer* trainer, const rondo_data* data,
                                    uint32_t* confusion, size_t cells, rondo_metrics* metrics,
                                    rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(metrics);
    RONDO_REQUIRE_ARRAY(confusion, cells);
    CallerData source(*trainer, trainer->call_buffers);
    RONDO_ASSIGN(const DataSet samples, source.Open(data));
    RONDO_ASSIGN(const Metrics result, trainer->trainer.Evaluate(samples, {confusion, cells}));
    *metrics = ToC(result);
    return {};
  });
}

void rondo_trainer_reset_state(rondo_trainer* trainer) {
  if (trainer != nullptr) trainer->trainer.ResetState();
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
