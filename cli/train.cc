// rondo train

#include <algorithm>
#include <cstdio>
#include <optional>
#include <set>

#include "cli/command.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "cli/train_flags.h"
#include "rondo/training_run.h"

DEFINE_string(validation_x, "", "Samples to validate on after each epoch");
DEFINE_string(validation_y, "", "Their targets");
DEFINE_string(validation_lengths, "", "The validation samples' lengths, with --lengths");
DEFINE_string(validation_sample_weights, "", "The validation samples' weights (default 1)");
DEFINE_double(validation_split, 0,
              "Or validate on this share of the samples, drawn by --seed; of a stream, its end");
DEFINE_bool(keep_best, true,
            "With validation, save the weights that did best, which may be the original ones "
            "(default true)");
DEFINE_string(checkpoint, "",
              "For train, save a checkpoint here after each epoch, and on Ctrl-C; for convert, "
              "take the weights from these slots of a compiled model");
DEFINE_int32(checkpoint_every, 0, "Save it after every so many steps as well");
DEFINE_bool(resume, false, "Go on from the checkpoint, or start afresh if there is none yet");
DEFINE_string(log, "", "Write a line of JSON per epoch to this file");
DEFINE_bool(allow_worse, false,
            "Save the model even if training raised its loss on the training data");
DEFINE_bool(dry_run, false, "Print the memory plan and stop; needs no data");

namespace rondo::cli {
namespace {

bool Validates() { return !FLAGS_validation_x.empty() || FLAGS_validation_split != 0; }

Status CheckFlags() {
  const struct {
    bool holds;
    const char* rule;
  } checks[] = {
      {FLAGS_dry_run || !FLAGS_x.empty(), "train needs samples: --x, with their targets in --y"},
      {FLAGS_dry_run || !FLAGS_output.empty(), "train needs --output, such as tuned.circle"},
      {Validates() || !(IsSet("patience") || (IsSet("keep_best") && FLAGS_keep_best)),
       "--patience and --keep_best need --validation_x or --validation_split"},
  };
  for (const auto& check : checks) {
    if (!check.holds) return InvalidArgument("%s", check.rule);
  }
  return {};
}

Result<TrainingRunOptions> RunOptionsFromFlags() {
  TrainingRunOptions options{.output = FLAGS_output,
                             .checkpoint = FLAGS_checkpoint,
                             .checkpoint_every = FLAGS_checkpoint_every,
                             .resume = FLAGS_resume,
                             .log = FLAGS_log,
                             .validation_split = FLAGS_validation_split,
                             .allow_worse = FLAGS_allow_worse,
                             .inputs = LossFiles(),
                             .adapter = FLAGS_save_adapter};
  for (const std::string& list :
       {FLAGS_x, FLAGS_y, FLAGS_lengths, FLAGS_validation_x, FLAGS_validation_y,
        FLAGS_validation_lengths, FLAGS_sample_weights, FLAGS_validation_sample_weights}) {
    for (const std::string& path : SplitPaths(list)) options.inputs.push_back(path);
  }
  options.inputs.push_back(FLAGS_teacher);
  RONDO_ASSIGN(options.load, LoadOptionsFromFlags());
  return options;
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

// A line for each layer that trains, and for each other tensor. A fixed transform that the file
// stores as a layer's weights shows up here by its share.
void ListTrainable(const Trainer& trainer, std::size_t total) {
  struct Entry {
    std::string name;
    std::size_t size = 0;
    std::string parts;
  };
  std::set<std::string> in_layers;
  for (const TensorInfo& parameter : trainer.model().parameters()) in_layers.insert(parameter.name);
  std::vector<Entry> entries;
  int width = 0;
  for (const TensorInfo& parameter : trainer.parameters()) {
    const std::string text = Printable(parameter.name);
    const std::size_t slash = in_layers.contains(parameter.name) ? text.rfind('/') : text.npos;
    const std::string name = text.substr(0, slash);
    if (entries.empty() || entries.back().name != name) entries.push_back({name});
    Entry& entry = entries.back();
    entry.size += parameter.shape.size();
    if (!entry.parts.empty()) entry.parts += ", ";
    if (slash != text.npos) entry.parts += text.substr(slash + 1) + " ";
    entry.parts += parameter.shape.ToString();
    width = std::max(width, static_cast<int>(name.size()));
  }
  for (const Entry& entry : entries) {
    std::fprintf(stderr, "  %-*s %9zu %5.1f%%  %s\n", width, entry.name.c_str(), entry.size,
                 100.0 * static_cast<double>(entry.size) / static_cast<double>(total),
                 entry.parts.c_str());
  }
}

// Shows the run on standard error, and interrupts it at a signal.
class TrainMonitor final : public FitObserver {
 public:
  TrainMonitor(const Trainer& trainer, int epochs) : trainer_(trainer), epochs_(epochs) {}

  void OnStart(const Progress& progress, std::size_t samples) override {
    if (progress.step > 0) {
      std::fprintf(stderr, "Resuming at step %ld, after %s\n", static_cast<long>(progress.step),
                   Counted(progress.epoch, "epoch").c_str());
    }
    const TrainerOptions& options = trainer_.options();
    std::size_t weights = 0;
    for (const TensorInfo& parameter : trainer_.parameters()) weights += parameter.shape.size();
    std::fprintf(stderr, "Training %zu weights on %zu samples in %s: %s, %s at %g, batches of %d\n",
                 weights, samples, HumanBytes(trainer_.plan().arena_bytes).c_str(),
                 NameOf(trainer_.loss()), NameOf(options.optimizer), options.rate(),
                 options.batch_size);
    ListTrainable(trainer_, weights);
    display_.emplace(epochs_, samples, progress);
  }
  bool OnStep(const Progress& progress) override {
    display_->ShowStep(progress);
    return !Interrupted();
  }
  bool OnEpoch(const Progress& progress) override {
    display_->ShowEpoch(progress);
    return !Interrupted();
  }

  // Returns the seconds since the start.
  double Finish() {
    if (!display_) return 0;
    display_->Finish();
    return display_->seconds();
  }

 private:
  const Trainer& trainer_;
  int epochs_;
  std::optional<ProgressDisplay> display_;
};

void Summarise(const TrainingRunReport& report, double seconds) {
  for (const std::string& note : report.notes)
    std::fprintf(stderr, "%s\n", Printable(note).c_str());
  const Progress& progress = report.fit.progress;
  if (!FLAGS_json) {
    std::printf("Saved %s after %s in %s. Its loss on the training data is %.4g, from %.4g.\n",
                Printable(FLAGS_output).c_str(), Counted(progress.epoch, "epoch").c_str(),
                HumanSeconds(seconds).c_str(), report.loss, report.original_loss);
    return;
  }
  Json result = Json::Object()
                    .Set("epochs", progress.epoch)
                    .Set("loss", report.loss)
                    .Set("original_loss", report.original_loss)
                    .Set("last_epoch_loss", progress.training.loss)
                    .Set("skipped", progress.skipped);
  if (progress.validation) result.Set("best_epoch", progress.best_epoch);
  std::puts(result.Set("seconds", seconds).Dump().c_str());
}

Status RunTraining(Trainer& trainer, const DataSet& data, FitOptions fit) {
  RONDO_ASSIGN(const TrainingRunOptions options, RunOptionsFromFlags());
  TrainMonitor monitor(trainer, fit.epochs);
  fit.observer = &monitor;
  CatchInterrupts();
  const Result<TrainingRunReport> report = FitAndSave(trainer, data, fit, options);
  const double seconds = monitor.Finish();
  RONDO_TRY(report.status());
  if (report->fit.end == FitEnd::kInterrupted) {
    return InvalidArgument(
        "interrupted at step %ld; to go on, run the same command with --checkpoint=%s --resume",
        static_cast<long>(report->fit.progress.step), report->checkpoint.c_str());
  }
  Summarise(*report, seconds);
  return {};
}

Status Train(const Arguments& arguments) {
  RONDO_TRY(CheckFlags());
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(TrainerOptions options, TrainingOptionsFromFlags(model));
  RONDO_ASSIGN(const std::unique_ptr<Workers> workers, WorkersFromFlags());
  options.workers = workers.get();
  options.keep_best = FLAGS_keep_best && Validates();
  std::optional<Examples> examples;
  if (!FLAGS_x.empty()) {
    RONDO_ASSIGN(ExampleFiles files, ExampleFilesFromFlags());
    files.validation_x = SplitPaths(FLAGS_validation_x);
    files.validation_y = SplitPaths(FLAGS_validation_y);
    files.validation_lengths = FLAGS_validation_lengths;
    files.validation_sample_weights = FLAGS_validation_sample_weights;
    RONDO_ASSIGN(examples, Examples::Read(model, files, options));
    PrintNotes(examples->notes());
    options = examples->trainer_options();
  }
  if (FLAGS_dry_run) {
    RONDO_ASSIGN(const TrainingPlan plan, Trainer::Plan(model, options));
    PrintPlan(plan, options);
    return {};
  }

  RONDO_ASSIGN(Trainer trainer, Trainer::Prepare(model, options));
  RONDO_ASSIGN(FitOptions fit, FitOptionsFromFlags(model));
  fit.validation = examples->validation();
  fit.data_id = examples->data_id();
  return RunTraining(trainer, examples->data(), fit);
}

}  // namespace

Command TrainCommand() {
  std::vector<std::string> flags = TrainingFlags();
  flags.insert(flags.begin(), {"x", "y", "output"});
  flags.insert(flags.end(),
               {"validation_x", "validation_y", "validation_split", "keep_best", "lengths",
                "validation_lengths", "validation_sample_weights", "checkpoint", "checkpoint_every",
                "resume", "log", "save_adapter", "allow_worse", "dry_run", "json"});
  return {"train", "Fine-tune a model and save it",    "MODEL --x=X --y=Y --output=OUT",
          1,       WithModelFlags(flags, DataFlags()), Train};
}

}  // namespace rondo::cli
