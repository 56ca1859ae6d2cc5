// rondo adapt

#include <chrono>
#include <cstdio>

#include "cli/command.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/text.h"
#include "cli/train_flags.h"
#include "rondo/adapt_files.h"

DEFINE_string(keep, "",
              "Examples that the product ships with, of what must not be forgotten: the files as "
              "for --x, then as for --y, such as x.npy,y.npy");
DEFINE_string(keep_lengths, "", "The lengths of the examples of --keep, with --lengths");
DEFINE_int32(new_classes, 0, "Give the classifier so many more classes, after its own");

namespace rondo::cli {
namespace {

Result<AdaptFilesOptions> AdaptOptionsFromFlags(const Model& model) {
  AdaptFilesOptions options{.adapt = {.seed = FLAGS_seed, .new_classes = FLAGS_new_classes},
                            .output = FLAGS_output,
                            .adapter = FLAGS_save_adapter,
                            .inputs = LossFiles()};
  RONDO_ASSIGN(options.adapt.trainer, TrainingOptionsFromFlags(model));
  RONDO_ASSIGN(options.files, ExampleFilesFromFlags());
  ExampleFiles& files = options.files;
  files.data.poll = [] {
    return Interrupted() ? InvalidArgument("interrupted; nothing was saved") : Status();
  };
  const std::vector<std::string> keep = SplitPaths(FLAGS_keep);
  if (keep.empty() && FLAGS_keep_lengths.empty()) return options;
  if (keep.size() < files.x.size()) {
    return InvalidArgument("--keep names %s, but --x has %zu", Counted(keep.size(), "file").c_str(),
                           files.x.size());
  }
  if (FLAGS_lengths.empty() != FLAGS_keep_lengths.empty())
    return InvalidArgument("with --keep, give both --lengths and --keep_lengths, or neither");
  files.validation_x.assign(keep.begin(), keep.begin() + std::ssize(files.x));
  files.validation_y.assign(keep.begin() + std::ssize(files.x), keep.end());
  files.validation_lengths = FLAGS_keep_lengths;
  return options;
}

// In the order of AdaptOutcome.
constexpr struct {
  const char* name;
  const char* reason;
} kOutcomes[] = {
    {"adapted", ""},
    {"nothing_to_gain", "they get every example right already"},
    {"too_few_examples", "fewer than 3 examples are no evidence"},
    {"no_evidence", "there is no evidence that adapting helps on examples that were held out"},
    {"lost_in_rounding", "rounding the weights to the file's types undid the gain"}};

void PrintAdaptJson(const AdaptReport& report, double seconds) {
  Json result = Json::Object()
                    .Set("outcome", kOutcomes[static_cast<int>(report.outcome)].name)
                    .Set("share", report.share)
                    .Set("examples", report.examples)
                    .Set("loss_before", report.loss_before)
                    .Set("loss_after", report.loss_after);
  if (report.accuracy_before && report.accuracy_after) {
    result.Set("accuracy_before", *report.accuracy_before)
        .Set("accuracy_after", *report.accuracy_after)
        .Set("classes", report.classes)
        .Set("classes_shown", report.classes_shown)
        .Set("doubted", report.doubted);
  }
  result.Set("folds", report.folds).Set("steps", report.steps);
  std::puts(result.Set("arena_bytes", report.arena_bytes).Set("seconds", seconds).Dump().c_str());
}

void PrintAdaptText(const AdaptReport& report, double seconds) {
  std::printf("Got %s", Counted(report.examples, "example").c_str());
  if (report.classes > 0)
    std::printf(" of %d of the %d classes", report.classes_shown, report.classes);
  if (report.folds > 0)
    std::printf(", and cross-validated in %s", Counted(report.folds, "fold").c_str());
  std::printf(": %s in %s.\n", HumanSeconds(seconds).c_str(),
              HumanBytes(report.arena_bytes).c_str());
  if (report.outcome == AdaptOutcome::kAdapted) {
    std::printf("Adapted, going %.0f%% of the way from the shipped weights to the fitted ones.\n",
                100 * report.share);
  } else {
    std::printf("Kept the shipped weights: %s.\n",
                kOutcomes[static_cast<int>(report.outcome)].reason);
  }
  if (report.doubted > 0)
    std::printf("Left out %s whose label looks wrong.\n",
                Counted(report.doubted, "example").c_str());
  if (report.accuracy_before && report.accuracy_after) {
    std::printf("Expected accuracy on new examples like these: %.1f%% before, %.1f%% after.\n",
                100 * *report.accuracy_before, 100 * *report.accuracy_after);
  } else {
    std::printf("Expected loss on new examples like these: %.4g before, %.4g after.\n",
                report.loss_before, report.loss_after);
  }
  if (report.outcome == AdaptOutcome::kAdapted &&
      report.examples < 2 * static_cast<std::size_t>(report.classes_shown))
    std::puts("That understates the gain: a class's only example is tested by a fit without it.");
  if (FLAGS_new_classes > 0) {
    std::puts("The old classes come first, so a new one may be missed where it looks like them.");
    if (report.classes_shown < report.classes && FLAGS_keep.empty())
      std::puts(
          "What those without examples lose is not in that figure: give five of each, or --keep.");
  }
  for (const std::string& path : {FLAGS_output, FLAGS_save_adapter}) {
    if (!path.empty()) std::printf("Saved %s\n", Printable(path).c_str());
  }
}

Status AdaptToOwner(const Arguments& arguments) {
  if (FLAGS_x.empty())
    return InvalidArgument("adapt needs examples: --x, with their targets in --y");
  if (FLAGS_output.empty() && FLAGS_save_adapter.empty())
    return InvalidArgument("adapt needs --output, such as personal.circle");
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(AdaptFilesOptions options, AdaptOptionsFromFlags(model));
  RONDO_ASSIGN(const std::unique_ptr<Workers> workers, WorkersFromFlags());
  options.adapt.trainer.workers = workers.get();
  CatchInterrupts();
  const auto start = std::chrono::steady_clock::now();
  RONDO_ASSIGN(const AdaptFilesReport report, AdaptFiles(model, options));
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  PrintNotes(report.notes);
  (FLAGS_json ? PrintAdaptJson : PrintAdaptText)(report.adapted.report, time.count());
  return {};
}

}  // namespace

Command AdaptCommand() {
  return {"adapt",
          "Personalise a model from a few examples, with nothing to tune",
          "MODEL --x=X --y=Y --output=OUT",
          1,
          WithModelFlags({"x", "y", "output", "seed", "keep", "new_classes", "rank", "save_adapter",
                          "trainable", "freeze", "loss", "sample_weights", "lengths",
                          "keep_lengths", "state", "calls", "memory_budget", "threads", "json"},
                         DataFlags()),
          AdaptToOwner};
}

}  // namespace rondo::cli
