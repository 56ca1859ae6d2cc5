#include "sdk/host/training/checked_model.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "rondo/host.h"
#include "sdk/host/files.h"
#include "sdk/host/model_files.h"

namespace rondo {
namespace {

// The share by which a loss may rise and still count as unchanged: from float32's rounding, and
// from weights that are rounded to fewer bits. Below kNoLoss there is only the first.
constexpr float kArithmeticNoise = 1e-4F;
constexpr float kStorageNoise = 1e-2F;
constexpr float kNoLoss = 1e-10F;
// The nearest values are the truest to each weight. The other rounding is tried only if they raise
// the loss by this share.
constexpr float kCostlyRounding = 0.05F;

// Evaluates the model with the trainer's losses, in no more memory than a share of its batch takes.
Result<Trainer> EvaluatorLike(const Trainer& trainer, const Model& model) {
  TrainerOptions options = trainer.options();
  if (options.loss == Loss::kAuto) options.loss = trainer.loss();
  options.trainable = "none";
  options.add_biases = options.keep_best = false;
  options.rank = 0;
  options.memory_budget = 0;
  options.arena = {};
  if (!options.stream) options.batch_size = trainer.plan().samples_at_once;
  return Trainer::Prepare(model, options);
}

struct EncodedModel {
  Bytes bytes;
  Trainer evaluator;  // Of what those bytes load as.
};

Result<EncodedModel> EncodeAndReload(const Trainer& trainer, const Model& model,
                                     const TrainingRunOptions& options) {
  const char* const output = options.output.c_str();
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, options.output));
  Result<std::vector<std::byte>> encoded = EncodeModel(model, format);
  RONDO_TRY(WithContext(encoded.status(), "%s", output));
  const Bytes bytes = Bytes::Own(*std::move(encoded));
  // These two need recurrent ops, which the format may have spelled out as loops.
  LoadOptions load = options.load;
  load.fuse = load.fuse || trainer.options().stream || trainer.options().variable_lengths;
  const Result<Model> reloaded = DecodeModel(bytes, "", load);
  Result<Trainer> evaluator = reloaded.ok() ? EvaluatorLike(trainer, *reloaded) : reloaded.status();
  RONDO_TRY(WithContext(evaluator.status(), "%s could not be checked", output));
  return EncodedModel{bytes, *std::move(evaluator)};
}

// Sets the losses, over those parts of the data on which the original's is finite. Training skips
// the other parts too. Returns how many samples that were.
Result<std::size_t> CompareLosses(Trainer& original, Trainer& saved, const DataSet& data,
                                  std::size_t part_size, TrainingRunReport& report) {
  double before = 0;
  double after = 0;
  std::size_t samples = 0;
  for (std::size_t first = 0; first < data.size(); first += part_size) {
    const DataSet part = data.Slice(first, part_size);
    RONDO_ASSIGN(const Metrics old_metrics, original.Evaluate(part));
    if (!std::isfinite(old_metrics.loss)) continue;
    RONDO_ASSIGN(const Metrics new_metrics, saved.Evaluate(part));
    before += double{old_metrics.loss} * static_cast<double>(part.size());
    after += double{new_metrics.loss} * static_cast<double>(part.size());
    samples += part.size();
  }
  report.original_loss = static_cast<float>(before / static_cast<double>(samples));
  report.loss = static_cast<float>(after / static_cast<double>(samples));
  return samples;
}

}  // namespace

bool SavesInPlace(const Trainer& trainer, const TrainingRunOptions& options) {
  const std::vector<std::string> files = FilesOf(trainer.model());
  return !files.empty() && IsSameFile(files[0], options.output);
}

Status RehearseSaving(const Trainer& trainer, const DataSet& data,
                      const TrainingRunOptions& options) {
  RONDO_ASSIGN(EncodedModel file, EncodeAndReload(trainer, trainer.model(), options));
  return file.evaluator.Evaluate(data.Slice(0, 1)).status();
}

Result<Bytes> CheckedFile(Trainer& trainer, const DataSet& data, const TrainingRunOptions& options,
                          TrainingRunReport& report) {
  RONDO_ASSIGN(const Model tuned, trainer.ToModel());
  RONDO_ASSIGN(EncodedModel file, EncodeAndReload(trainer, tuned, options));
  RONDO_ASSIGN(Trainer original, EvaluatorLike(trainer, trainer.model()));
  RONDO_ASSIGN(std::size_t compared,
               CompareLosses(original, file.evaluator, data, data.size(), report));
  if (compared == 0) {
    const int part_size = trainer.options().stream ? trainer.options().batch_size : 1;
    RONDO_ASSIGN(compared, CompareLosses(original, file.evaluator, data, part_size, report));
    report.notes.push_back(Format("The losses leave out %zu samples, whose own are not finite.",
                                  data.size() - compared));
  }
  if (!std::isfinite(report.loss)) {
    return Status(StatusCode::kNotFinite,
                  Format("%s was not written, because its loss on the training data is not finite; "
                         "lower the learning rate",
                         options.output.c_str()));
  }

  const bool is_rounded =
      std::any_of(tuned.parameters().begin(), tuned.parameters().end(),
                  [](const TensorInfo& parameter) { return parameter.type != DType::kFloat32; });
  float unrounded = report.loss;
  if (is_rounded) {
    RONDO_ASSIGN(const Metrics metrics, trainer.Evaluate(data));
    unrounded = metrics.loss;
  }
  if (report.loss > unrounded + kCostlyRounding * std::abs(unrounded) && compared == data.size()) {
    RONDO_ASSIGN(const Model other, trainer.ToModel(WeightRounding::kKeepUpdate));
    RONDO_ASSIGN(EncodedModel other_file, EncodeAndReload(trainer, other, options));
    RONDO_ASSIGN(const Metrics metrics, other_file.evaluator.Evaluate(data));
    if (metrics.loss < report.loss) {
      report.loss = metrics.loss;
      file = std::move(other_file);
    }
  }
  // The model itself does not give way to one that rounding made worse.
  const float noise =
      is_rounded && !SavesInPlace(trainer, options) ? kStorageNoise : kArithmeticNoise;
  const float limit = report.original_loss + noise * std::abs(report.original_loss) + kNoLoss;
  if (report.loss > limit && !options.allow_worse) {
    return InvalidFile(
        "%s was not written, because it is worse than the model that came in: its loss on the "
        "training data is %.5g, up from %.5g; %s, or set `allow_worse`",
        options.output.c_str(), report.loss, report.original_loss,
        unrounded < report.original_loss ? "rounding the weights did that, so train a float32 model"
                                         : "lower the learning rate");
  }
  if (unrounded < report.original_loss && 2 * report.loss > unrounded + report.original_loss) {
    report.notes.push_back(
        Format("Rounding the weights to the file's types undid most of the training, which had "
               "reached a loss of %.4g.",
               unrounded));
  }
  return file.bytes;
}

}  // namespace rondo
