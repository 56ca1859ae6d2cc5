#include <cstdio>

#include "rondo/host.h"
#include "rondo/training_run.h"
#include "sdk/c/trainer.h"

namespace rondo::c {
namespace {

struct CallerRun {
  TrainingRunOptions options;
  TrainingRunReport report;
};

Result<TrainingRunOptions> ReadRunOptions(const rondo_training_run_options* options) {
  RONDO_ASSIGN(const auto given, ReadGrowing("rondo_training_run_options", options));
  const auto text = [](const char* path) { return path != nullptr ? path : ""; };
  TrainingRunOptions result{.output = text(given.output),
                            .checkpoint = text(given.checkpoint),
                            .checkpoint_every = given.checkpoint_every,
                            .resume = given.resume,
                            .log = text(given.log),
                            .validation_split = given.validation_split,
                            .allow_worse = given.allow_worse};
  RONDO_TRY(CheckArray("inputs", given.inputs, given.input_count));
  for (const char* path : std::span(given.inputs, given.input_count))
    result.inputs.emplace_back(text(path));
  RONDO_ASSIGN(result.load, ReadLoadOptions(given.load));
  return result;
}

Result<FitReport> FitCallerRun(void* context, Trainer& trainer, const DataSet& data,
                               const FitOptions& fit) {
  CallerRun& run = *static_cast<CallerRun*>(context);
  RONDO_ASSIGN(run.report, FitAndSave(trainer, data, fit, run.options));
  return run.report.fit;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_trainer_fit_and_save(rondo_trainer* trainer, const rondo_data* data,
                                        const rondo_fit_options* fit,
                                        const rondo_training_run_options* options,
                                        rondo_training_run_report* report, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(report);
    CallerRun run;
    RONDO_ASSIGN(run.options, ReadRunOptions(options));
    RONDO_TRY(Fit(trainer, data, fit, &report->fit, FitCallerRun, &run));
    report->loss = run.report.loss;
    report->original_loss = run.report.original_loss;
    std::snprintf(report->checkpoint, sizeof report->checkpoint, "%s",
                  run.report.checkpoint.c_str());
    return {};
  });
}

rondo_status rondo_trainer_save_checkpoint_file(const rondo_trainer* trainer, const char* path,
                                                rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(path);
    return SaveCheckpoint(trainer->trainer, path);
  });
}

rondo_status rondo_trainer_restore_checkpoint_file(rondo_trainer* trainer, const char* path,
                                                   rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(path);
    return RestoreCheckpoint(trainer->trainer, path);
  });
}

rondo_status rondo_workers_create_pool(int count, rondo_workers** workers, rondo_error* error) {
  return Make(workers, error, [&] { return MakeThreadPool(count); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
