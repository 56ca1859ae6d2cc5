// rondo train

#include <cmath>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "cli/command.h"
#include "cli/data.h"
#include "cli/destination.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"
#include "cli/train_flags.h"
#include "cli/train_monitor.h"
#include "passes/canonical/parameters.h"
#include "rondo/host.h"
#include "sdk/host/files.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "sdk/training/checkpoint.h"

DEFINE_string(validation_x, "", "Samples to validate on after each epoch");
DEFINE_string(validation_y, "", "Their targets");
DEFINE_string(validation_lengths, "", "The validation samples' lengths, with --lengths");
DEFINE_double(validation_split, 0,
              "Or validate on this share of the samples, drawn by --seed; of a stream, its end");
DEFINE_bool(keep_best, true,
            "With validation, save the weights that did best, which may be the original ones "
            "(default true)");
DEFINE_string(checkpoint, "", "Save a checkpoint here after each epoch, and on Ctrl-C");
DEFINE_int32(checkpoint_every, 0, "Save it after every so many steps as well");
DEFINE_bool(resume, false, "Go on from the checkpoint, or start afresh if there is none yet");
DEFINE_string(log, "", "Write a line of JSON per epoch to this file");
DEFINE_bool(dry_run, false, "Print the memory plan and stop; needs no data");

namespace rondo::cli {
namespace {

bool Validates() { return !FLAGS_validation_x.empty() || FLAGS_validation_split > 0; }

Status CheckFlags() {
  const struct {
    bool holds;
    const char* rule;
  } checks[] = {
      {FLAGS_dry_run || !FLAGS_x.empty(), "train needs samples: --x, with their targets in --y"},
      {FLAGS_dry_run || !FLAGS_output.empty(), "train needs --output, such as tuned.circle"},
      {FLAGS_validation_split >= 0 && FLAGS_validation_split < 1,
       "--validation_split must be at least 0 and below 1"},
      {FLAGS_validation_split == 0 || FLAGS_validation_x.empty(),
       "give --validation_split or --validation_x, not both"},
      {!FLAGS_validation_x.empty() ||
           (FLAGS_validation_y.empty() && FLAGS_validation_lengths.empty()),
       "the validation data needs --validation_x"},
      {FLAGS_validation_x.empty() || FLAGS_lengths.empty() == FLAGS_validation_lengths.empty(),
       "with --validation_x, give both --lengths and --validation_lengths, or neither"},
      {Validates() || !(IsSet("patience") || (IsSet("keep_best") && FLAGS_keep_best)),
       "--patience and --keep_best need --validation_x or --validation_split"},
      {FLAGS_checkpoint_every >= 0, "--checkpoint_every must not be negative"},
      {!FLAGS_checkpoint.empty() || (!FLAGS_resume && FLAGS_checkpoint_every == 0),
       "--resume and --checkpoint_every need --checkpoint"},
  };
  for (const auto& check : checks) {
    if (!check.holds) return InvalidArgument("%s", check.rule);
  }
  return {};
}

// Finds out before training, rather than after it, what would keep its results from being saved.
Status CheckDestinations(const Model& model, const std::string& model_path) {
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, FLAGS_output));
  RONDO_TRY(WithContext(EncodeModel(model, format).status(), "%s", FLAGS_output.c_str()));
  std::vector<std::string> taken;
  for (const std::string& list : {FLAGS_x, FLAGS_y, FLAGS_lengths, FLAGS_validation_x,
                                  FLAGS_validation_y, FLAGS_validation_lengths}) {
    for (const std::string& path : SplitPaths(list)) taken.push_back(path);
  }
  for (const std::string& path : {FLAGS_output, FLAGS_checkpoint, FLAGS_log}) {
    if (!path.empty()) RONDO_TRY(Destination::Claim(path, taken).status());
    taken.insert(taken.end(), {path, model_path});  // The output alone may replace the model.
  }
  RONDO_TRY(CheckReplaces(FLAGS_log, "text file", IsText));
  // Resuming has its own, more exact, complaints.
  return FLAGS_resume ? Status()
                      : CheckReplaces(FLAGS_checkpoint, "Rondo checkpoint", StartsLikeCheckpoint);
}

void PrintPlan(const TrainingPlan& plan, const TrainerOptions& options) {
  const std::pair<const char*, std::size_t> parts[] = {
      {"weight", plan.weight_bytes},         {"gradient", plan.gradient_bytes},
      {"optimizer", plan.optimizer_bytes},   {"packed", plan.packed_bytes},
      {"activation", plan.activation_bytes}, {"arena", plan.arena_bytes}};
  if (FLAGS_json) {
    Json result = Json::Object();
    for (const auto& [name, bytes] : parts) result.Set(Format("%s_bytes", name), bytes);
    result.Set("batch_size", options.batch_size)
        .Set("samples_at_once", plan.samples_at_once)
        .Set("stretch", plan.stretch);
    std::puts(result.Dump().c_str());
    return;
  }
  for (const auto& [name, bytes] : parts)
    std::printf("%-10s %10zu bytes %11s\n", name, bytes, HumanBytes(bytes).c_str());
  std::printf("\nA batch of %d goes through %d at a time.\n", options.batch_size,
              plan.samples_at_once);
  if (plan.stretch > 0)
    std::printf("Backprop recomputes the activations in stretches of %d steps.\n", plan.stretch);
}

void Announce(const Model& model, const Trainer& trainer, const TrainerOptions& options,
              std::size_t samples) {
  std::size_t weights = 0;
  for (const TensorInfo& parameter : trainer.parameters()) weights += parameter.shape.size();
  std::fprintf(stderr, "Training %zu weights on %zu samples in %s: %s, %s at %g, batches of %d\n",
               weights, samples, HumanBytes(trainer.plan().arena_bytes).c_str(),
               NameOf(trainer.loss()), NameOf(options.optimizer), options.learning_rate,
               options.batch_size);
  if (const int absent = CountAbsentBiases(ModelAccess::GraphOf(model));
      absent > 0 && !options.add_biases) {
    std::fprintf(
        stderr,
        "The model lacks %d of its layers' biases, and they stay absent; --add_biases adds them.\n",
        absent);
  }
}

Status Resume(Trainer& trainer, const TrainerOptions& options, bool in_place) {
  std::error_code ignored;
  if (!FLAGS_resume || !std::filesystem::exists(FLAGS_checkpoint, ignored)) return {};
  RONDO_ASSIGN(const Bytes file, MapFile(FLAGS_checkpoint));
  const auto adopted = in_place ? AdoptCheckpoint(trainer, options, file.view()) : std::nullopt;
  const Status status = trainer.RestoreCheckpoint(adopted ? *adopted : file.view());
  if (status.code() == StatusCode::kInvalidArgument) {
    return InvalidArgument("%s: %s%s; without --resume, a new run starts", FLAGS_checkpoint.c_str(),
                           status.message(),
                           in_place ? " (a finished run may have replaced the model)" : "");
  }
  RONDO_TRY(WithContext(status, "%s", FLAGS_checkpoint.c_str()));
  const Progress progress = trainer.progress();
  std::fprintf(stderr, "Resuming at step %ld, after %s\n", static_cast<long>(progress.step),
               Counted(progress.epoch, "epoch").c_str());
  return {};
}

Status SaveInterrupted(const Trainer& trainer) {
  const std::string path =
      FLAGS_checkpoint.empty() ? FLAGS_output + ".checkpoint" : FLAGS_checkpoint;
  RONDO_TRY(SaveCheckpoint(trainer, path));
  return InvalidArgument(
      "interrupted at step %ld; to go on, run the same command with --checkpoint=%s --resume",
      static_cast<long>(trainer.progress().step), path.c_str());
}

void Summarise(const FitReport& report, bool kept_best, double seconds) {
  const Progress& progress = report.progress;
  if (progress.skipped > 0)
    std::fprintf(stderr, "Skipped %ld batches whose loss or gradient was not finite.\n",
                 static_cast<long>(progress.skipped));
  if (report.end == FitEnd::kStoppedEarly)
    std::fprintf(stderr, "Stopped early: no better validation loss since epoch %d.\n",
                 progress.best_epoch);
  if (kept_best && progress.best_epoch == 0)
    std::fprintf(stderr,
                 "No epoch validated better than the original weights, so those are kept.\n");
  if (kept_best && progress.best_epoch > 0)
    std::fprintf(stderr, "Keeping the weights of epoch %d, which validated best.\n",
                 progress.best_epoch);
  if (!FLAGS_json) {
    std::printf("Saved %s after %s in %s\n", Printable(FLAGS_output).c_str(),
                Counted(progress.epoch, "epoch").c_str(), HumanSeconds(seconds).c_str());
    return;
  }
  Json result = Json::Object()
                    .Set("epochs", progress.epoch)
                    .Set("loss", progress.training.loss)
                    .Set("skipped", progress.skipped);
  if (progress.validation) result.Set("best_epoch", progress.best_epoch);
  std::puts(result.Set("seconds", seconds).Dump().c_str());
}

Status FitAndSave(const Model& model, Trainer& trainer, const TrainerOptions& options,
                  const DataSet& data, const DataSet* validation, std::uint64_t data_id) {
  RONDO_ASSIGN(FitOptions fit, FitOptionsFromFlags(model));
  fit.data_id = data_id;
  Announce(model, trainer, options, data.size());
  ProgressDisplay display(fit.epochs, data.size(), trainer.progress());
  TrainMonitor monitor(trainer, {FLAGS_log, FLAGS_checkpoint, FLAGS_checkpoint_every}, display);
  fit.validation = validation;
  fit.observer = &monitor;
  const Result<FitReport> report = trainer.Fit(data, fit);
  display.Finish();
  RONDO_TRY(report.status());
  RONDO_TRY(monitor.status());
  if (report->end == FitEnd::kInterrupted) return SaveInterrupted(trainer);
  RONDO_ASSIGN(const Model tuned, trainer.ToModel());
  RONDO_TRY(SaveModel(tuned, FLAGS_output));
  Summarise(*report, options.keep_best, display.seconds());
  return {};
}

Status Train(const Arguments& arguments) {
  RONDO_TRY(CheckFlags());
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(TrainerOptions options, TrainingOptionsFromFlags(model));
  RONDO_ASSIGN(const std::unique_ptr<Workers> workers, WorkersFromFlags());
  options.workers = workers.get();
  options.keep_best = FLAGS_keep_best && Validates();
  Examples examples;
  if (!FLAGS_x.empty()) {
    RONDO_ASSIGN(examples, Examples::Read(model, FLAGS_x, FLAGS_y, FLAGS_lengths));
    RONDO_TRY(examples.Configure(model, options));
  }
  if (FLAGS_dry_run) {
    RONDO_ASSIGN(const TrainingPlan plan, Trainer::Plan(model, options));
    PrintPlan(plan, options);
    return {};
  }

  RONDO_ASSIGN(Trainer trainer, Trainer::Prepare(model, options));
  RONDO_TRY(CheckDestinations(model, arguments[0]));
  RONDO_ASSIGN(const DataSet data, examples.For(trainer));
  RONDO_TRY(Resume(trainer, options, IsSameFile(arguments[0], FLAGS_output)));
  if (!FLAGS_validation_x.empty()) {
    RONDO_ASSIGN(Examples held_out, Examples::Read(model, FLAGS_validation_x, FLAGS_validation_y,
                                                   FLAGS_validation_lengths));
    held_out.ConfigureLike(examples);
    RONDO_ASSIGN(const DataSet validation, held_out.For(trainer));
    return FitAndSave(model, trainer, options, data, &validation,
                      examples.id() + 3 * held_out.id());
  }
  if (FLAGS_validation_split == 0)
    return FitAndSave(model, trainer, options, data, nullptr, examples.id());

  const auto held = static_cast<std::size_t>(
      std::lround(FLAGS_validation_split * static_cast<double>(data.size())));
  if (held == 0 || held == data.size()) {
    return InvalidArgument("--validation_split=%g of %zu samples leaves none to %s on",
                           FLAGS_validation_split, data.size(), held == 0 ? "validate" : "train");
  }
  // Files are often sorted by class, so their end would be no fair sample.
  const DataSet mixed = options.stream ? data : data.Shuffled(FLAGS_seed);
  const DataSet validation = mixed.Slice(data.size() - held, held);
  return FitAndSave(model, trainer, options, mixed.Slice(0, data.size() - held), &validation,
                    examples.id() + FLAGS_seed);
}

}  // namespace

Command TrainCommand() {
  std::vector<std::string> flags = TrainingFlags();
  flags.insert(flags.begin(), {"x", "y", "output"});
  flags.insert(flags.end(), {"validation_x", "validation_y", "validation_split", "keep_best",
                             "lengths", "validation_lengths", "checkpoint", "checkpoint_every",
                             "resume", "log", "dry_run", "json"});
  return {"train", "Fine-tune a model and save it",    "MODEL --x=X --y=Y --output=OUT",
          1,       WithModelFlags(flags, DataFlags()), Train};
}

}  // namespace rondo::cli
