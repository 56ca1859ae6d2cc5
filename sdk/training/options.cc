#include "sdk/training/options.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "loaders/circle/training_metadata.h"
#include "ops/linear/low_rank.h"
#include "rondo/trainer.h"
#include "sdk/model_access.h"

namespace rondo {

Status CheckOptions(const TrainerOptions& options) {
  const auto is_size = [](float value) { return std::isfinite(value) && value >= 0; };
  const auto is_fraction = [](float value) { return value >= 0 && value < 1; };
  const bool takes_momentum =
      options.optimizer == Optimizer::kSgd || options.optimizer == Optimizer::kRmsProp;
  const RateSchedule& schedule = options.schedule;
  bool fit_weights = true;
  float total_weight = 0;
  for (const float weight : options.class_weights) {
    fit_weights &= is_size(weight);
    total_weight += weight;
  }
  const struct {
    bool holds;
    const char* rule;
  } checks[] = {
      {options.optimizer <= Optimizer::kRmsProp, "the optimizer is unknown"},
      {is_size(options.learning_rate), "the learning rate must be finite and not negative"},
      {options.batch_size >= 1, "the batch size must be 1 or more"},
      {is_fraction(options.momentum), "the momentum must be at least 0 and below 1"},
      {takes_momentum || options.momentum == 0, "only SGD and RMSprop take a momentum"},
      {is_size(options.weight_decay.value_or(0)),
       "the weight decay must be finite and not negative"},
      {is_size(options.clip_norm), "the clipping norm must be finite and not negative"},
      {is_fraction(options.beta1) && is_fraction(options.beta2),
       "the betas must be at least 0 and below 1"},
      {std::isnormal(options.epsilon) && options.epsilon > 0,
       "epsilon must be finite and positive"},
      {schedule.decay <= Decay::kExponential, "the decay is unknown"},
      {schedule.warmup_steps >= 0 && schedule.total_steps >= 0,
       "the schedule's steps must not be negative"},
      {schedule.final_fraction >= 0 && schedule.final_fraction <= 1,
       "the final fraction of the rate must be from 0 to 1"},
      {!options.state.empty() || (options.calls == 0 && options.last_call_outputs.empty()),
       "`calls` and `last_call_outputs` go with `state`"},
      {fit_weights && (options.class_weights.empty() || total_weight > 0),
       "`class_weights` must be finite, not negative and not all 0"},
      {options.label_smoothing >= 0 && options.label_smoothing <= 1,
       "`label_smoothing` must be from 0 to 1"},
      {options.rank >= 0 && options.rank <= kMaxAdapterRank, "`rank` must be from 0 to 256"},
      {is_fraction(options.dropout), "`dropout` must be at least 0 and below 1"},
      {WorkerCount(options) >= 1, "there must be at least one worker"},
  };
  for (const auto& check : checks) {
    if (!check.holds) return InvalidArgument("%s", check.rule);
  }
  return {};
}

optim::Config OptimizerConfig(const TrainerOptions& options) {
  constexpr optim::Method kMethods[] = {optim::Method::kSgd, optim::Method::kAdam,
                                        optim::Method::kAdamW, optim::Method::kRmsProp};
  return {.method = kMethods[static_cast<int>(options.optimizer)],
          .momentum = options.momentum,
          .weight_decay =
              options.weight_decay.value_or(options.optimizer == Optimizer::kAdamW ? 0.01F : 0),
          .beta1 = options.beta1,
          .beta2 = options.beta2,
          .epsilon = options.epsilon};
}

float TrainerOptions::rate() const {
  if (learning_rate != kDefaultRate) return learning_rate;
  return optimizer == Optimizer::kRmsProp ? 1e-2F : 1e-3F;
}

Result<TrainerOptions> TrainerOptions::For(const Model& model) {
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const std::optional<TrainingMetadata> metadata, ReadTrainingMetadata(graph));
  TrainerOptions options;
  if (!metadata) return options;

  constexpr Loss kLosses[] = {Loss::kSparseCrossEntropy, Loss::kCrossEntropy, Loss::kMse};
  options.loss = kLosses[static_cast<int>(metadata->loss)];
  options.optimizer = metadata->optimizer == TrainingMetadata::Optimizer::kAdam ? Optimizer::kAdam
                                                                                : Optimizer::kSgd;
  options.sum_over_batch = metadata->sum_reduction;
  if (metadata->learning_rate != 0) options.learning_rate = metadata->learning_rate;
  if (metadata->beta1 != 0) options.beta1 = metadata->beta1;
  if (metadata->beta2 != 0) options.beta2 = metadata->beta2;
  if (metadata->epsilon != 0) options.epsilon = metadata->epsilon;
  if (metadata->batch_size != 0) options.batch_size = metadata->batch_size;
  if (std::find(metadata->trainable.begin(), metadata->trainable.end(), false) !=
      metadata->trainable.end()) {
    // By layer, so that a bias added later trains with its layer.
    std::string layers;
    for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
      const std::string& name = graph.parameters[i].name;
      const std::string entry = "," + name.substr(0, name.rfind('/'));
      if (metadata->trainable[i] && !layers.ends_with(entry)) layers += entry;
    }
    options.trainable = layers.empty() ? "none" : layers.substr(1);
  }
  return options;
}

Result<FitOptions> FitOptions::For(const Model& model) {
  RONDO_ASSIGN(const std::optional<TrainingMetadata> metadata,
               ReadTrainingMetadata(ModelAccess::GraphOf(model)));
  FitOptions options;
  if (metadata && metadata->epochs != 0) options.epochs = metadata->epochs;
  return options;
}

}  // namespace rondo
