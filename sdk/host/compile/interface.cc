#include "sdk/host/compile/interface.h"

#include <algorithm>

#include "base/error.h"
#include "sdk/host/compile/spelling.h"

namespace rondo::emit {
namespace {

constexpr const char* kCodes = R"(
// What the functions that return an int give.
enum {
  NET_OK = 0,
  NET_INDEX_OUT_OF_RANGE = 1,   // An input is an index, and lies outside its table.
  NET_LENGTH_OUT_OF_RANGE = 2,  // A sequence's length is more than its steps, or too small.
  NET_DIVISION_BY_ZERO = 3,     // Of integers.
  NET_UNSUITED_BRANCH = 4,      // The inputs take a branch that their shapes rule out.
  NET_ENDLESS_LOOP = 5,)";

constexpr const char* kTrainingCodes = R"(
  NET_NOT_FINITE = 6,           // A loss, a gradient or a sample's weight.
  NET_LABEL_OUT_OF_RANGE = 7,
  NET_TARGET_OUT_OF_RANGE = 8,  // A binary cross-entropy's lies outside 0 to 1.
  NET_STORAGE_FAILED = 9,       // A callback failed, or what was written does not read back.
  NET_NO_CHECKPOINT = 10,       // Neither slot holds a whole checkpoint of this model.)";

constexpr const char* kAdaptingCodes = R"(
  NET_UNFIT_EXAMPLES = 16,      // There are none, too many, or none of a new class.)";

constexpr const char* kAdaptReport = R"(
// With all but the first, the weights are the shipped ones.
enum {
  NET_ADAPTED = 0,
  NET_NOTHING_TO_GAIN = 1,  // The shipped model gets the examples right.
  NET_TOO_FEW_EXAMPLES = 2,
  NET_NO_EVIDENCE = 3,      // Adapting did not help on examples that were held out.
};

typedef struct {
  int outcome;
  float share;  // Of the way from the shipped weights to the fitted ones, from 0 to 1.
  // On the examples: of the shipped model, and of the adapted one when it had not seen them.
  float loss_before;
  float loss_after;
  float accuracy_before;  // From 0 to 1. Only a classifier has these two.
  float accuracy_after;
  uint32_t doubted;  // The examples that look mislabelled, and were left out.
} net_adapt_report;
)";

constexpr const char* kStorage = R"(
// Two slots, 0 and 1, of NET_CHECKPOINT_BYTES each, in flash or in files. Erasing one must not
// touch the other. Each piece is one whole page, and they come in order. The callbacks return 0 for
// success, and do not call the functions of this header with the same arena.
typedef struct {
  void* context;
  int (*erase)(void* context, int slot);  // Comes before the slot's first write. May be NULL.
  int (*write)(void* context, int slot, size_t offset, const void* data, size_t size);
  int (*read)(void* context, int slot, size_t offset, void* data, size_t size);
} net_storage;
)";

// An argument that is an array.
struct Array {
  std::string name;
  TensorInfo info;
};

std::vector<Array> ArraysOf(const char* stem, std::span<const TensorInfo> infos) {
  std::vector<Array> arrays;
  for (const TensorInfo& info : infos)
    arrays.push_back({infos.size() > 1 ? Format("%s_%zu", stem, arrays.size()) : stem, info});
  return arrays;
}

std::string Formals(const std::vector<Array>& arrays, const char* qualifier) {
  std::string text;
  for (const auto& [name, info] : arrays)
    text += Format(", %s%s* %s", qualifier, CTypeOf(info.type), name.c_str());
  return text;
}

// An array of the arguments' pointers, which C++ does not allow to be empty.
std::string Actuals(const std::vector<Array>& arrays) {
  std::vector<std::string> names;
  for (const Array& array : arrays) names.push_back(array.name);
  return "{" + (names.empty() ? "nullptr" : Joined(names)) + "}";
}

class InterfaceWriter {
 public:
  InterfaceWriter(const FirmwarePlan& plan, const FirmwareOptions& options)
      : plan_(plan), options_(options) {}

  Interface Write(const FirmwareReport& report) && {
    Declare(Format(R"(
// All the memory that the model takes, but for its stack. An arena may have any alignment, and is
// for one thread at a time. Any number of them can be in use.
#define NET_ARENA_BYTES %zu
#define NET_STACK_BYTES %zu  // At most, when built with -O2.
)",
                   report.arena_bytes, report.stack_bytes));
    const std::vector<Array> inputs = ArraysOf("input", plan_.inputs);
    const std::vector<Array> outputs = ArraysOf("output", plan_.outputs);
    Declare("\n// The arrays of one call, which are dense and row-major.\n");
    DescribeArrays(inputs);
    DescribeArrays(outputs);
    Declare(std::string(kCodes) + (plan_.training ? kTrainingCodes : "") +
            (plan_.adapting ? kAdaptingCodes : "") + "\n};\n");
    AddRunning(inputs, outputs);
    if (plan_.training) {
      AddTraining(*plan_.training);
      AddCheckpoints(report);
    }
    return std::move(interface_);
  }

 private:
  void Declare(const std::string& text) { interface_.declarations += text; }

  void AddFunction(const std::string& about, const std::string& signature,
                   const std::string& body) {
    Declare("\n" + about + "\n" + signature + ";\n");
    interface_.definitions += "\n" + signature + " {\n" + body + "}\n";
  }

  void DescribeArrays(const std::vector<Array>& arrays) {
    for (const auto& [name, info] : arrays) {
      std::string macro = "NET_" + name;
      std::ranges::transform(macro, macro.begin(), [](char c) { return std::toupper(c); });
      std::vector<std::string> sizes;
      for (const int size : info.shape) sizes.push_back(std::to_string(size));
      Declare(Format("// %s is %s: %s%s\n", name.c_str(), Quoted(info.name).c_str(),
                     NameOf(info.type), info.shape.ToString().c_str()));
      Declare(Format("#define %s_SIZE %zu\n", macro.c_str(), info.shape.size()));
      if (!sizes.empty()) Declare("#define " + macro + "_SHAPE {" + Joined(sizes) + "}\n");
      if (info.scale == 0) continue;
      Declare(Format("#define %s_SCALE %s  // real = scale * (code - zero point)\n", macro.c_str(),
                     SpellValue("f", reinterpret_cast<const std::byte*>(&info.scale)).c_str()));
      Declare(Format("#define %s_ZERO_POINT (%d)\n", macro.c_str(), info.zero_point));
    }
  }

  void AddRunning(const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
    const bool streams = options_.stream || !options_.state.empty();
    std::string notes;
    std::string defaults;
    for (const auto& [input, value] : plan_.defaults) {
      const char* const name = inputs[input].name.c_str();
      notes += Format("\n// %s may be NULL, for the default that the model has.", name);
      defaults += Format("  if (%s == nullptr) %s = kDefault%zu;\n", name, name, input);
    }
    const std::string reset = "  Machine(kImage, arena).Reset(kInference.states, 1);\n";
    AddFunction(plan_.training ? "// Comes first. It also takes the model back to the weights that "
                                 "it was shipped with."
                               : "// Comes first.",
                "void net_init(void* arena)",
                reset + (plan_.training ? "  Learner(kImage, kTraining, arena).Start();\n" : ""));
    AddFunction(
        std::string(streams ? "// Takes the next frame of the stream."
                            : "// Runs the model once.") +
            " An output may be NULL, or share its memory with an input.\n"
            "// After an error nothing has changed." +
            notes,
        "int net_run(void* arena" + Formals(inputs, "const ") + Formals(outputs, "") + ")",
        defaults + "  const void* const inputs[] = " + Actuals(inputs) +
            ";\n  void* const outputs[] = " + Actuals(outputs) +
            ";\n  Machine machine(kImage, arena);\n" +
            (streams ? "" : "  machine.Reset(kInference.states, 1);\n") +
            Format(
                "  return static_cast<int>(Infer(machine, kInference, {inputs, %zu}, outputs));\n",
                inputs.size()));
    if (streams) AddFunction("// Starts a new stream.", "void net_reset(void* arena)", reset);
  }

  void AddTraining(const FirmwarePlan::Training& training) {
    const TrainingGraph& graph = training.graph;
    std::vector<Array> feeds = ArraysOf("x", graph.inputs);
    if (graph.max_length > 0) feeds.push_back({"lengths", training.feeds[feeds.size()]});
    for (Array& target : ArraysOf("y", graph.targets)) feeds.push_back(std::move(target));
    Declare(Format("\n#define NET_BATCH_SIZE %d\n\n// The arrays of one sample.%s\n",
                   training.options.batch_size,
                   graph.has_logits() ? " A label of -1 is none, and is left out." : ""));
    DescribeArrays(feeds);
    const std::string formals = "(void* arena" + Formals(feeds, "const ");
    const std::string learner = "Learner(kImage, kTraining, arena)";
    const std::string data = "  const void* const data[] = " + Actuals(feeds) + ";\n";
    const bool streams = training.options.stream;
    AddFunction(
        std::string(
            "// Takes one step on NET_BATCH_SIZE samples, which lie back to back, and returns "
            "their mean\n"
            "// loss before it. After an error it returns NaN, and the weights are as they were.") +
            (streams ? "\n// Sample i is the next window of stream i." : ""),
        "float net_train" + formals + ")", data + "  return " + learner + ".Step(data);\n");
    // The streams of a fixed batch move on together.
    if (!streams || graph.samples_per_call == 1) {
      AddFunction(
          "// The same, a sample at a time, and for a batch of any size. The sample's loss counts\n"
          "// `weight` times, which is usually 1, and is returned so. After an error it returns "
          "NaN, and\n"
          "// the samples since the latest update are dropped.",
          "float net_accumulate" + formals + ", float weight)",
          data + "  return " + learner + ".Take(data, 1, weight, true);\n");
      AddFunction("// Takes one step on those samples.", "int net_update(void* arena)",
                  "  return static_cast<int>(" + learner + ".Update());\n");
    }
    if (streams) {
      AddFunction("// Starts new streams for training.", "void net_reset_training(void* arena)",
                  "  " + learner + ".ResetStreams();\n");
    } else {
      AddFunction("// One sample's loss, or NaN. It learns nothing.",
                  "float net_loss" + formals + ")",
                  data + "  return " + learner + ".Take(data, 1, 1, false);\n");
    }
    AddFunction("// Why the latest loss was NaN, or NET_OK.", "int net_error(void* arena)",
                "  return static_cast<int>(" + learner + ".status().fault);\n");
    if (plan_.adapting) AddAdapting(feeds);
  }

  void AddAdapting(const std::vector<Array>& arrays) {
    Declare(Format(
        "\n#define NET_MAX_EXAMPLES %zu  // With those to keep.\n\n"
        "// Each array has `count` samples back to back.\ntypedef struct {\n  size_t count;\n",
        plan_.adapting->options.max_examples));
    std::vector<std::string> fields;
    for (const auto& [name, info] : arrays) {
      Declare(Format("  const %s* %s;\n", CTypeOf(info.type), name.c_str()));
      fields.push_back("all->" + name);
    }
    Declare(std::string("} net_examples;\n") + kAdaptReport);
    AddFunction(
        "// Fits the model to its owner's examples, with nothing to tune, and goes only as far "
        "from "
        "the\n"
        "// shipped weights as they support. It starts from those each time, and an error in the "
        "examples\n"
        "// leaves those. `keep` has examples of what must not be forgotten. It may be NULL, as "
        "may "
        "`report`.",
        "int net_adapt(void* arena, const net_examples* examples, const net_examples* keep,\n"
        "              net_adapt_report* report)",
        Format("  using Examples = ExampleArrays<%zu>;\n", arrays.size()) +
            "  const auto arrays_of = [](const net_examples* all) {\n"
            "    return all != nullptr ? Examples{all->count, {" +
            Joined(fields) +
            "}} : Examples();\n"
            "  };\n"
            "  const Examples owned = arrays_of(examples), kept = arrays_of(keep);\n"
            "  adapt::Report done;\n"
            "  const Fault fault = Adaptation(kImage, kAdapting, arena, owned, kept).Run(done);\n"
            "  if (fault != Fault::kOk || report == nullptr) return static_cast<int>(fault);\n"
            "  *report = {static_cast<int>(done.outcome), done.share, done.loss_before, "
            "done.loss_after,\n"
            "             done.accuracy_before, done.accuracy_after, done.doubted};\n"
            "  return NET_OK;\n");
  }

  void AddCheckpoints(const FirmwareReport& report) {
    Declare(Format("\n#define NET_PAGE_BYTES %zu\n#define NET_CHECKPOINT_BYTES %zu\n%s",
                   options_.page_bytes, report.checkpoint_bytes, kStorage));
    const std::string start =
        "  const Machine machine(kImage, arena);\n"
        "  const Learner learner(kImage, kTraining, arena);\n"
        "  Checkpoints checkpoints(machine, kFormat, *storage);\n";
    AddFunction(
        "// Saves the weights and the optimizer's state over the older checkpoint. If the power "
        "fails\n"
        "// meanwhile, the newer one is still there. `rondo convert MODEL OUT "
        "--checkpoint=SLOT0,SLOT1`\n"
        "// makes a model file of them.",
        "int net_save(void* arena, const net_storage* storage)",
        start +
            "  if (!std::isfinite(optim::GlobalNorm(learner.weights()))) return NET_NOT_FINITE;\n"
            "  return static_cast<int>(checkpoints.Save(learner.status().checkpoints));\n");
    AddFunction(
        "// Goes on from the newest whole checkpoint, after net_init. After an error nothing has "
        "changed,\n"
        "// unless a slot read well once and not again: then the weights are the shipped ones.",
        "int net_restore(void* arena, const net_storage* storage)",
        start +
            "  bool spoiled = false;\n"
            "  const Fault fault = checkpoints.Restore(spoiled);\n"
            "  if (spoiled) learner.Start();\n"
            "  if (fault == Fault::kOk) learner.DropGradients();\n"
            "  return static_cast<int>(fault);\n");
  }

  const FirmwarePlan& plan_;
  const FirmwareOptions& options_;
  Interface interface_;
};

}  // namespace

Interface InterfaceOf(const FirmwarePlan& plan, const FirmwareOptions& options,
                      const FirmwareReport& report) {
  return InterfaceWriter(plan, options).Write(report);
}

}  // namespace rondo::emit
