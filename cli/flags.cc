#include "cli/flags.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "cli/text.h"
#include "rondo/adapt_files.h"
#include "rondo/host.h"

DEFINE_bool(fuse, true, "Fuse loops and spelled-out layers; --fuse=false keeps the file's ops");
DEFINE_string(input_shape, "", "Sizes for dynamic dimensions, one shape per input: 4x9x3,1x4x8");
DEFINE_string(
    signature, "",
    "Overrides what inspect shows of the axes and the state: x.batch=1,x.time=0,h.state=next_h");
DEFINE_bool(json, false, "Print the result as JSON");
DEFINE_bool(stream, false, "Take the data as consecutive calls, and carry the state between them");
DEFINE_string(state, "",
              "Carry a state from call to call: auto, or INPUT:OUTPUT,... by name or position");
DEFINE_int32(calls, 0,
             "With --state, the calls in a sample, if the data does not tell (for bench, 64)");
DEFINE_int32(batch_size, 0,
             "Samples per batch (default: the file's, or 32; for bench and streams, 1)");
DEFINE_string(adapter, "", "Apply this file, from --save_adapter, to the model");
DEFINE_string(x, "", "The samples: one data file per input, with the sample first");
DEFINE_string(y, "", "Their targets: one data file per output, from the first");
DEFINE_string(lengths, "", "A file with each sample's number of steps, if they differ");
DEFINE_string(output, "",
              "Where to write the result: for adapt and train, a .circle, .tflite or .onnx file; "
              "for run, a .npy, .csv, .tsv or .wav file per output; for compile, a folder");
DEFINE_uint64(seed, 0, "The seed of all that is random (default 0)");
DEFINE_string(loss, "",
              "cross_entropy, sparse_cross_entropy, binary_cross_entropy, mse, mae, huber, ctc, or "
              "a model file from (output, target) to one value; one per --y file, or one for all "
              "(default: to suit the model and labels)");
DEFINE_string(class_weights, "",
              "A weight for each class, such as 1,4,0.5; or balanced, from the labels' counts");
DEFINE_string(sample_weights, "", "A file with a weight for each sample");
DEFINE_double(label_smoothing, 0, "Spread this share of each label evenly over the classes");
DEFINE_string(
    precision, "float32",
    "float32 (the default), or mixed: large products round their factors to 16 bits, for speed");
DEFINE_string(
    memory_budget, "",
    "The most bytes to train in, or for compile to take in all, such as 98304, 96KiB or 1MiB");
DEFINE_int32(threads, 1, "Threads to share each batch among (default 1)");

namespace rondo::cli {
namespace {

// In the order of Loss, from kSparseCrossEntropy on.
constexpr const char* kLossNames[] = {
    "sparse_cross_entropy", "cross_entropy", "binary_cross_entropy", "mse", "mae", "huber", "ctc"};
constexpr int kFirstLoss = static_cast<int>(Loss::kSparseCrossEntropy);

Result<Shape> ParseShape(const std::string& text) {
  Shape shape;
  for (const std::string& part : Split(text, 'x')) {
    int dim = 0;
    if (std::from_chars(part.data(), part.data() + part.size(), dim).ptr !=
            part.data() + part.size() ||
        dim < 1 || shape.rank() == Shape::kMaxRank) {
      return InvalidArgument(
          "--input_shape has '%s', expected up to %d positive sizes, such as 4x9x3", text.c_str(),
          Shape::kMaxRank);
    }
    shape.push_back(dim);
  }
  return shape;
}

Result<std::size_t> ParseBytes(const std::string& text) {
  std::size_t count = 0;
  const std::string_view unit(std::from_chars(text.data(), text.data() + text.size(), count).ptr);
  const int shift = unit.empty()    ? 0
                    : unit == "KiB" ? 10
                    : unit == "MiB" ? 20
                    : unit == "GiB" ? 30
                                    : -1;
  if (count == 0 || shift < 0)
    return InvalidArgument("--memory_budget is '%s', expected bytes such as 98304, 96KiB or 1MiB",
                           text.c_str());
  return std::min(count, SIZE_MAX >> shift) << shift;
}

bool NamesAFile(const std::string& loss) { return loss.find_first_of("./") != std::string::npos; }

std::vector<std::string> SplitLosses() {
  return NamesAFile(FLAGS_loss) ? SplitPaths(FLAGS_loss) : Split(FLAGS_loss, ',');
}

Result<Loss> ReadLoss(const std::string& text, std::vector<LossGraph>& graphs) {
  if (!NamesAFile(text)) {
    const Result<int> index = Choose("loss", text, kLossNames);
    if (index.ok()) return static_cast<Loss>(kFirstLoss + *index);
    return InvalidArgument("%s, or a file such as loss.onnx", index.status().message());
  }
  RONDO_ASSIGN(const Model model, LoadModel(text));
  const Result<LossGraph> graph = LossGraph::From(model);
  if (!graph.ok()) return InvalidArgument("%s: %s", text.c_str(), graph.status().message());
  graphs.push_back(*graph);
  return Loss::kGraph;
}

Result<std::vector<float>> ParseClassWeights() {
  std::vector<float> weights;
  if (BalancesClasses()) return weights;
  for (const std::string& part : Split(FLAGS_class_weights, ',')) {
    char* end = nullptr;
    weights.push_back(std::strtof(part.c_str(), &end));
    if (end == part.c_str() || end[std::strspn(end, " ")] != '\0') {
      return InvalidArgument(
          "--class_weights has '%s', expected balanced or numbers such as 1,4,0.5", part.c_str());
    }
  }
  return weights;
}

}  // namespace

bool IsSet(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

std::vector<std::string> WithModelFlags(std::vector<std::string> flags,
                                        const std::vector<std::string>& more) {
  flags.insert(flags.end(), more.begin(), more.end());
  flags.insert(flags.end(), {"fuse", "input_shape", "signature"});
  return flags;
}

Result<LoadOptions> LoadOptionsFromFlags() {
  LoadOptions options{.fuse = FLAGS_fuse, .signature = FLAGS_signature};
  for (const std::string& text : Split(FLAGS_input_shape, ',')) {
    RONDO_ASSIGN(const Shape shape, ParseShape(text));
    options.input_shapes.push_back(shape);
  }
  return options;
}

Result<Model> LoadModelWithFlags(const std::string& path) {
  RONDO_ASSIGN(const LoadOptions options, LoadOptionsFromFlags());
  Result<Model> model = LoadModel(path, options);
  RONDO_TRY(WithShapeHint(model.status()));
  return FLAGS_adapter.empty() ? model : ApplyAdapterFile(*model, FLAGS_adapter);
}

Status WithShapeHint(const Status& status) {
  if (status.code() != StatusCode::kInvalidArgument ||
      FLAGS_input_shape.find(',') == std::string::npos ||
      FLAGS_input_shape.find('x') != std::string::npos) {
    return status;
  }
  return InvalidArgument("%s; in --input_shape, x joins the sizes of one input, as in 4x9x3",
                         status.message());
}

std::vector<std::string> SplitPaths(const std::string& list) {
  std::error_code ignored;
  return std::filesystem::exists(list, ignored) ? std::vector{list} : Split(list, ',');
}

Result<int> Choose(const char* flag, const std::string& value,
                   std::span<const char* const> choices) {
  std::string all;
  for (int i = 0; i < std::ssize(choices); ++i) {
    if (value == choices[i]) return i;
    all += Format("%s%s", i == 0 ? "" : i + 1 < std::ssize(choices) ? ", " : " or ", choices[i]);
  }
  return InvalidArgument("--%s is '%s', expected %s", flag, value.c_str(), all.c_str());
}

const char* NameOf(Loss loss) {
  return loss == Loss::kGraph ? "graph" : kLossNames[static_cast<int>(loss) - kFirstLoss];
}

bool BalancesClasses() { return FLAGS_class_weights == "balanced"; }

std::vector<std::string> LossFiles() {
  std::vector<std::string> files;
  for (const std::string& loss : SplitLosses()) {
    if (NamesAFile(loss)) files.push_back(loss);
  }
  return files;
}

Result<std::size_t> MemoryBudgetFromFlags() {
  return IsSet("memory_budget") ? ParseBytes(FLAGS_memory_budget) : std::size_t{0};
}

Result<Precision> PrecisionFromFlags() {
  static constexpr const char* kNames[] = {"float32", "mixed"};  // As in Precision.
  RONDO_ASSIGN(const int index, Choose("precision", FLAGS_precision, kNames));
  return static_cast<Precision>(index);
}

Result<TrainerOptions> TrainerOptionsFromFlags(const Model& model) {
  RONDO_ASSIGN(TrainerOptions options, TrainerOptions::For(model));
  const std::vector<std::string> losses = SplitLosses();
  for (std::size_t i = 0; i < losses.size(); ++i) {
    RONDO_ASSIGN(const Loss loss, ReadLoss(losses[i], options.loss_graphs));
    (i == 0 ? options.loss : options.further_losses.emplace_back()) = loss;
  }
  RONDO_ASSIGN(options.class_weights, ParseClassWeights());
  options.label_smoothing = static_cast<float>(FLAGS_label_smoothing);
  RONDO_ASSIGN(options.precision, PrecisionFromFlags());
  options.stream = FLAGS_stream;
  options.state = FLAGS_state;
  options.calls = FLAGS_calls;
  if (FLAGS_stream) {
    RONDO_ASSIGN(const Signature signature, model.signature());
    options.batch_size = signature.samples_per_call;
  }
  if (IsSet("batch_size")) options.batch_size = FLAGS_batch_size;
  RONDO_ASSIGN(options.memory_budget, MemoryBudgetFromFlags());
  return options;
}

Result<std::unique_ptr<Workers>> WorkersFromFlags() {
  if (FLAGS_threads == 1) return std::unique_ptr<Workers>();
  return MakeThreadPool(FLAGS_threads);
}

}  // namespace rondo::cli
