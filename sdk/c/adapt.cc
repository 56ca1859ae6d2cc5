// Personalisation, and adapters.

#include "rondo/adapt.h"

#include <limits>

#include "sdk/c/caller_data.h"
#include "sdk/training/adapt_setup.h"

namespace rondo::c {
namespace {

static_assert(RONDO_ADAPT_LOST_IN_ROUNDING == static_cast<int>(AdaptOutcome::kLostInRounding));

rondo_adapt_report ToC(const AdaptReport& report) {
  constexpr float kNoAccuracy = std::numeric_limits<float>::quiet_NaN();
  return {.outcome = static_cast<rondo_adapt_outcome>(report.outcome),
          .share = report.share,
          .loss_before = report.loss_before,
          .loss_after = report.loss_after,
          .accuracy_before = report.accuracy_before.value_or(kNoAccuracy),
          .accuracy_after = report.accuracy_after.value_or(kNoAccuracy),
          .examples = report.examples,
          .doubted = report.doubted,
          .classes = report.classes,
          .classes_shown = report.classes_shown,
          .folds = report.folds,
          .steps = report.steps,
          .arena_bytes = report.arena_bytes};
}

// A rondo_data of examples, with room for its buffers.
class CallerExamples {
 public:
  explicit CallerExamples(const TrainingGraph& described)
      : buffers_(described.inputs.size() + described.targets.size()),
        read_buffers_(buffers_.size()),
        data_(described.inputs.size(), buffers_, read_buffers_) {}

  Result<DataSet> Open(const rondo_data* data) { return data_.Open(data); }

 private:
  std::vector<ConstBuffer> buffers_;
  std::vector<rondo_const_buffer> read_buffers_;
  CallerData data_;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_adapt(const rondo_model* model, const rondo_data* examples,
                         const rondo_adapt_options* options, rondo_model** adapted,
                         rondo_adapt_report* report, rondo_error* error) {
  return Make(adapted, error, [&]() -> Result<Model> {
    RONDO_REQUIRE(model);
    RONDO_ASSIGN(const auto given, ReadGrowing("rondo_adapt_options", options));
    RONDO_ASSIGN(const auto trainer, ReadGrowing("rondo_trainer_options", given.trainer));
    AdaptOptions settings{.seed = given.seed, .new_classes = given.new_classes};
    RONDO_ASSIGN(settings.trainer, ReadTrainerOptions(model->model, trainer));
    if (given.write_adapter != nullptr && trainer.rank == 0)
      return InvalidArgument("saving an adapter needs a `rank`");
    RONDO_ASSIGN(const Model grown, WithNewClasses(model->model, given.new_classes));
    RONDO_ASSIGN(const AdaptSetup setup, SetUpAdaptation(grown, settings));
    CallerExamples owned(setup.examples);
    CallerExamples kept(setup.examples);
    RONDO_ASSIGN(const DataSet data, owned.Open(examples));
    std::optional<DataSet> keep;
    if (given.keep != nullptr) {
      RONDO_ASSIGN(keep, kept.Open(given.keep));
      settings.keep = &*keep;
    }
    RONDO_ASSIGN(const Adapted result, Adapt(model->model, data, settings));
    if (given.write_adapter != nullptr) {
      RONDO_TRY(FromCallback(
          "write_adapter",
          given.write_adapter(given.context, result.adapter.data(), result.adapter.size())));
    }
    if (report != nullptr) *report = ToC(result.report);
    return result.model;
  });
}

rondo_status rondo_trainer_write_adapter(const rondo_trainer* trainer, rondo_write_fn write,
                                         void* context, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(write);
    RONDO_ASSIGN(const std::vector<std::byte> bytes, trainer->trainer.SaveAdapter());
    return FromCallback("write", write(context, bytes.data(), bytes.size()));
  });
}

rondo_status rondo_model_apply_adapter(const rondo_model* shipped, const void* bytes, size_t size,
                                       rondo_model** model, rondo_error* error) {
  return Make(model, error, [&]() -> Result<Model> {
    RONDO_REQUIRE(shipped);
    RONDO_REQUIRE_ARRAY(bytes, size);
    return ApplyAdapter(shipped->model, {static_cast<const std::byte*>(bytes), size});
  });
}

rondo_status rondo_teacher_create(const rondo_model* model, float weight, float temperature,
                                  rondo_teacher** teacher, rondo_error* error) {
  return Make(teacher, error, [&]() -> Result<Teacher> {
    RONDO_REQUIRE(model);
    return Teacher::From(model->model, weight, temperature);
  });
}

void rondo_teacher_free(rondo_teacher* teacher) { delete teacher; }

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
