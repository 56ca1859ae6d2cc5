// rondo compile

#include "rondo/compile.h"

#include <algorithm>
#include <cstdio>

#include "cli/command.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"
#include "cli/train_flags.h"
#include "rondo/adapt.h"
#include "rondo/host.h"

DEFINE_string(name, "net", "What the files, functions and macros start with (default net)");
DEFINE_string(target, "portable", "cortex-m4, cortex-m55 or portable (the default)");
DEFINE_bool(train, false, "Add training, as the flags below set it up");
DEFINE_bool(adapt, false, "Add what `rondo adapt` does, and training");
DEFINE_uint64(max_examples, 256, "With --adapt, the most examples that it takes (default 256)");
DEFINE_bool(variable_lengths, false, "Each sample comes with its number of steps");
DEFINE_int64(total_steps, 0, "Over how many steps the rate decays (default: --epochs of --x)");
DEFINE_uint64(page_bytes, 256, "Save checkpoints in pieces of this size (default 256)");

namespace rondo::cli {
namespace {

bool Trains() { return FLAGS_train || FLAGS_adapt; }

// Those that mean something only with --train. Data tells the samples' shapes and the loss.
std::vector<std::string> CompiledTrainingFlags() {
  std::vector<std::string> flags = TrainingFlags();
  for (const char* other :
       {"stream", "state", "memory_budget", "threads", "precision", "patience", "shuffle"})
    std::erase(flags, other);
  flags.insert(flags.end(), {"total_steps", "variable_lengths", "page_bytes", "x", "y", "lengths"});
  for (std::string& flag : DataFlags()) flags.push_back(std::move(flag));
  return flags;
}

Result<TrainerOptions> CompiledTrainingFromFlags(const Model& model) {
  RONDO_ASSIGN(TrainerOptions options, TrainingOptionsFromFlags(model));
  options.variable_lengths = FLAGS_variable_lengths;
  std::int64_t steps = FLAGS_total_steps;
  if (!FLAGS_x.empty()) {
    RONDO_ASSIGN(const ExampleFiles files, ExampleFilesFromFlags());
    RONDO_ASSIGN(const Model grown, WithNewClasses(model, FLAGS_new_classes));
    RONDO_ASSIGN(const Examples examples, Examples::Read(grown, files, options));
    RONDO_ASSIGN(const FitOptions fit, FitOptionsFromFlags(model));
    PrintNotes(examples.notes());
    options = examples.trainer_options();
    const auto batches = static_cast<std::int64_t>(
        (examples.data().size() - 1) / std::max(options.batch_size, 1) + 1);
    if (steps == 0) steps = batches * fit.epochs;
  } else if (BalancesClasses()) {
    return InvalidArgument("--class_weights=balanced needs typical labels: --x and --y");
  }
  options.schedule.total_steps = steps;
  return options;
}

// A stream may take another number of steps than the file has, so its shapes are not for loading.
Result<Model> LoadForCompiling(const std::string& path, FirmwareOptions& options) {
  RONDO_ASSIGN(LoadOptions load, LoadOptionsFromFlags());
  options.input_shapes = load.input_shapes;
  Result<Model> model = LoadModel(path, load);
  if (model.ok() || !FLAGS_stream) return model;
  load.input_shapes.clear();
  return LoadModel(path, load);
}

void PrintNeeds(const FirmwareReport& report) {
  const std::size_t flash = report.constant_bytes + report.code_bytes;
  if (FLAGS_json) {
    Json result = Json::Object()
                      .Set("flash_bytes", flash)
                      .Set("constant_bytes", report.constant_bytes)
                      .Set("code_bytes", report.code_bytes)
                      .Set("arena_bytes", report.arena_bytes)
                      .Set("stack_bytes", report.stack_bytes);
    if (Trains()) {
      result.Set("trainable_weights", report.trainable_weights)
          .Set("checkpoint_bytes", report.checkpoint_bytes)
          .Set("stretch", report.stretch);
    }
    std::puts(result.Dump().c_str());
    return;
  }
  std::printf("Wrote %s.h and %s.cc into %s.\n\n", FLAGS_name.c_str(), FLAGS_name.c_str(),
              Printable(FLAGS_output).c_str());
  std::printf("flash %10zu bytes, of which %s are weights and tables, and roughly %s code\n", flash,
              HumanBytes(report.constant_bytes).c_str(), HumanBytes(report.code_bytes).c_str());
  std::printf("arena %10zu bytes\nstack %10zu bytes at most\n", report.arena_bytes,
              report.stack_bytes);
  if (!Trains()) return;
  std::printf("\n%zu weights train. Checkpoints take two slots of %zu bytes.\n",
              report.trainable_weights, report.checkpoint_bytes);
  if (report.stretch > 0)
    std::printf("Backprop recomputes the activations in stretches of %d steps.\n", report.stretch);
}

Status Compile(const Arguments& arguments) {
  if (FLAGS_output.empty()) return InvalidArgument("compile needs --output, a folder");
  for (const std::string& flag : CompiledTrainingFlags()) {
    if (!Trains() && IsSet(flag.c_str()))
      return InvalidArgument("--%s goes with --train", flag.c_str());
  }
  if (!FLAGS_adapt && (IsSet("max_examples") || IsSet("new_classes")))
    return InvalidArgument("--max_examples and --new_classes go with --adapt");
  constexpr const char* kTargets[] = {"portable", "cortex-m4", "cortex-m55"};  // As FirmwareTarget.
  RONDO_ASSIGN(const int target, Choose("target", FLAGS_target, kTargets));
  FirmwareOptions options{.name = FLAGS_name,
                          .target = static_cast<FirmwareTarget>(target),
                          .stream = FLAGS_stream,
                          .state = FLAGS_state,
                          .page_bytes = FLAGS_page_bytes};
  RONDO_ASSIGN(options.memory_budget, MemoryBudgetFromFlags());
  const Result<Model> model = LoadForCompiling(arguments[0], options);
  RONDO_TRY(WithShapeHint(model.status()));
  if (Trains()) {
    RONDO_ASSIGN(options.training, CompiledTrainingFromFlags(*model));
  }
  if (FLAGS_adapt) options.adaptation = {FLAGS_max_examples, FLAGS_new_classes};
  RONDO_ASSIGN(const FirmwareReport report, CompileFirmware(*model, FLAGS_output, options));
  PrintNeeds(report);
  return {};
}

}  // namespace

Command CompileCommand() {
  return {"compile",
          "Write a model, and its training, as source code for firmware",
          "MODEL --output=DIR [--name=net] [--target=cortex-m4] [--train] [--adapt]",
          1,
          WithModelFlags({"output", "name", "target", "stream", "state", "memory_budget", "json",
                          "train", "adapt", "max_examples", "new_classes"},
                         CompiledTrainingFlags()),
          Compile};
}

}  // namespace rondo::cli
