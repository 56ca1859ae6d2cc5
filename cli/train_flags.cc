#include "cli/train_flags.h"

#include "cli/flags.h"
#include "cli/text.h"

DEFINE_string(optimizer, "", "sgd, adam, adamw or rmsprop (default: the file's, or adam)");
DEFINE_double(learning_rate, 0,
              "The learning rate (default: the file's, or 0.001; for rmsprop, 0.01)");
DEFINE_double(momentum, 0, "For sgd and rmsprop (default 0)");
DEFINE_double(weight_decay, 0, "The weight decay (default 0; for adamw, 0.01)");
DEFINE_double(clip_norm, 0, "Bound the gradient's global norm to this");
DEFINE_int32(epochs, 0, "Passes over the data (default: the file's, or 10)");
DEFINE_bool(shuffle, true, "Take the samples in another order each epoch (default true)");
DEFINE_string(trainable, "",
              "all, last:N layers, or names of layers or of the file's tensors, with *, such as "
              "dense_0,gru_*/*_bias (default: the file's, or all)");
DEFINE_string(freeze, "", "What does not train although --trainable has it, named in the same way");
DEFINE_bool(add_biases, false, "Give a bias to each layer that lacks one");
DEFINE_string(schedule, "constant",
              "How the rate decays: constant (the default), linear, cosine or exponential");
DEFINE_int64(warmup_steps, 0, "Raise the rate linearly over this many steps first");
DEFINE_int32(rank, 0,
             "Train adapters of this rank in place of the dense and recurrent layers' weights");
DEFINE_string(save_adapter, "", "With --rank, save the adapter alone to this small file");
DEFINE_double(dropout, 0, "Zero this share of what each layer hands to the next (default 0)");
DEFINE_string(teacher, "", "A frozen model to distil from, which may be the model itself");
DEFINE_double(teacher_weight, 0.5, "The teacher's share of the loss (default 0.5)");
DEFINE_double(temperature, 2, "Softens both models' probabilities for that share (default 2)");
DEFINE_int32(patience, 0, "Stop after this many epochs without a better validation loss");

namespace rondo::cli {
namespace {

// In the order of their enums.
constexpr const char* kOptimizerNames[] = {"sgd", "adam", "adamw", "rmsprop"};
constexpr const char* kDecayNames[] = {"constant", "linear", "cosine", "exponential"};

}  // namespace

std::vector<std::string> TrainingFlags() {
  return {"loss",          "class_weights", "sample_weights", "label_smoothing", "optimizer",
          "learning_rate", "momentum",      "weight_decay",   "clip_norm",       "schedule",
          "warmup_steps",  "batch_size",    "epochs",         "shuffle",         "seed",
          "trainable",     "freeze",        "add_biases",     "stream",          "state",
          "calls",         "memory_budget", "threads",        "precision",       "patience",
          "rank",          "dropout",       "teacher",        "teacher_weight",  "temperature"};
}

Result<TrainerOptions> TrainingOptionsFromFlags(const Model& model) {
  RONDO_ASSIGN(TrainerOptions options, TrainerOptionsFromFlags(model));
  if (IsSet("optimizer")) {
    RONDO_ASSIGN(const int index, Choose("optimizer", FLAGS_optimizer, kOptimizerNames));
    options.optimizer = static_cast<Optimizer>(index);
  }
  if (IsSet("learning_rate")) options.learning_rate = static_cast<float>(FLAGS_learning_rate);
  if (IsSet("weight_decay")) options.weight_decay = static_cast<float>(FLAGS_weight_decay);
  if (IsSet("trainable")) options.trainable = FLAGS_trainable;
  options.freeze = FLAGS_freeze;
  options.momentum = static_cast<float>(FLAGS_momentum);
  options.clip_norm = static_cast<float>(FLAGS_clip_norm);
  options.add_biases = FLAGS_add_biases;
  RONDO_ASSIGN(const int decay, Choose("schedule", FLAGS_schedule, kDecayNames));
  options.schedule = {static_cast<Decay>(decay), FLAGS_warmup_steps};
  options.rank = FLAGS_rank;
  options.dropout = static_cast<float>(FLAGS_dropout);
  options.seed = FLAGS_seed;
  if (!FLAGS_teacher.empty()) {
    RONDO_ASSIGN(const Model teacher, LoadModelWithFlags(FLAGS_teacher));
    RONDO_ASSIGN(options.teacher, Teacher::From(teacher, static_cast<float>(FLAGS_teacher_weight),
                                                static_cast<float>(FLAGS_temperature)));
  } else if (IsSet("teacher_weight") || IsSet("temperature")) {
    return InvalidArgument("--teacher_weight and --temperature need --teacher");
  }
  return options;
}

Result<FitOptions> FitOptionsFromFlags(const Model& model) {
  RONDO_ASSIGN(FitOptions options, FitOptions::For(model));
  if (IsSet("epochs")) options.epochs = FLAGS_epochs;
  if (options.epochs < 1)
    return InvalidArgument("--epochs is %d, expected 1 or more", options.epochs);
  if (FLAGS_stream && FLAGS_shuffle && IsSet("shuffle"))
    return InvalidArgument("a stream cannot be shuffled");
  options.shuffle = FLAGS_shuffle;
  options.seed = FLAGS_seed;
  options.patience = FLAGS_patience;
  return options;
}

const char* NameOf(Optimizer optimizer) { return kOptimizerNames[static_cast<int>(optimizer)]; }

}  // namespace rondo::cli
