#include "cli/quantize.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "cli/compare.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "ops/linear/narrow_weights.h"
#include "ops/op_code.h"
#include "passes/quantize/integer.h"
#include "passes/quantize/quantize.h"
#include "sdk/host/data/calls.h"
#include "sdk/model_access.h"

DEFINE_string(quantize, "", "Store the weights of layers as float16 or int8");
DEFINE_string(calibration, "",
              "With --quantize=int8, typical data, one file per input: compute in integers too");

namespace rondo::cli {
namespace {

Result<Quantized> NarrowWeightsOf(const Model& model, DType type) {
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const int count, QuantizeWeights(graph, type));
  if (count == 0) {
    return InvalidArgument(
        "no recurrent, dense or convolution layer has float weights wider than %s", NameOf(type));
  }
  RONDO_ASSIGN(Model narrow, FinishModel(std::move(graph), ModelAccess::PassOf(model)));
  RONDO_ASSIGN(const double error, LargestDifference(model, narrow, /*stream=*/false));
  std::string report = Format("Stored %d weight tensors as %s. ", count, NameOf(type));
  report += std::isnan(error)
                ? "The error is unknown: the model does not run on random inputs.\n"
                : Format("On random inputs, the outputs have an error of at most %.2g.\n", error);
  return Quantized{std::move(narrow), std::move(report)};
}

// The values that each tensor takes on the data.
Result<std::vector<ValueRange>> Calibrate(const Model& model, const std::vector<CallData>& inputs) {
  for (const CallData& input : inputs)
    RONDO_TRY(input.samples.file.CheckNumbers(/*allow_infinity=*/false));
  Graph graph = ModelAccess::GraphOf(model);
  std::vector<ValueRange> ranges(graph.tensors.size());
  const std::vector<TensorId> observed = ObserveRanges(graph);
  RONDO_ASSIGN(const Model observer, FinishModel(std::move(graph), nullptr));
  RONDO_ASSIGN(const std::vector<Array> extremes,
               RunOnData(observer, inputs, {.any_output_stacks = true}));
  for (std::size_t output = 0; output < observed.size(); ++output) {
    for (std::size_t i = 0; i < extremes[output].size(); ++i)
      ranges[observed[output]].Include(static_cast<float>(extremes[output][i]));
  }
  return ranges;
}

// Names the ops that do arithmetic on floats in each call.
std::string ReportFloatOps(const Graph& graph) {
  std::vector<bool> varies(graph.tensors.size());
  for (const TensorId id : graph.main().inputs) varies[id] = true;
  std::set<std::string> names;
  for (const Node& node : graph.main().nodes) {
    const OpKind kind = KindOf(node.op);
    const bool moves = OnlyMoves(kind) || node.op == OpCode::kDequantize;
    const auto is_varying = [&](TensorId id) { return id != kNone && varies[id]; };
    if (kind == OpKind::kShapeOnly ||
        std::none_of(node.inputs.begin(), node.inputs.end(), is_varying))
      continue;
    for (const TensorId id : node.outputs) {
      if (id == kNone) continue;
      varies[id] = true;
      if (!moves && IsReal(graph.tensors[id].type)) names.insert(NameOf(node.op));
    }
  }
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? "" : " These ops stay in float: " + list + ".";
}

Result<std::string> ReportError(const Model& model, const Model& integer,
                                const std::vector<CallData>& inputs) {
  RONDO_ASSIGN(const std::vector<Array> expected, RunOnData(model, inputs));
  RONDO_ASSIGN(const std::vector<Array> found, RunOnData(integer, inputs));
  double largest = 0;
  double sum = 0;
  double count = 0;
  for (std::size_t output = 0; output < expected.size(); ++output) {
    for (std::size_t i = 0; i < expected[output].size(); ++i, ++count) {
      if (found[output][i] == expected[output][i]) continue;
      const double error = std::abs(found[output][i] - expected[output][i]);
      largest = std::max(largest, error);
      sum += error;
    }
  }
  return Format(
      "On the calibration data, the outputs have an error of %.2g on average and %.2g at most.\n",
      sum / std::max(count, 1.0), largest);
}

Result<Quantized> IntegerFormOf(const Model& model) {
  if (!kHasNarrowKernels) return Unsupported("this build leaves out integer ops (RONDO_QUANTIZED)");
  RONDO_ASSIGN(const DataOptions options, DataOptionsFromFlags());
  std::vector<std::string> notes;
  RONDO_ASSIGN(const std::vector<CallData> inputs, ReadInputs(model, SplitPaths(FLAGS_calibration),
                                                              {options, /*stream=*/false, notes}));
  PrintNotes(notes);
  const Result<std::vector<ValueRange>> ranges = Calibrate(model, inputs);
  RONDO_TRY(WithContext(ranges.status(), "--calibration"));
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const int count, QuantizeToIntegers(graph, *ranges));
  if (count == 0) {
    return InvalidArgument(
        "no layer can be made integer, which takes a dense layer, a convolution, or a GRU with "
        "sigmoid, tanh and an initial state within [-1, 1]; leave out --calibration");
  }
  RONDO_ASSIGN(const Model wide, FinishModel(std::move(graph), nullptr));
  graph = ModelAccess::GraphOf(wide);
  RONDO_TRY(QuantizeWeights(graph, DType::kInt8).status());  // Of the layers that stay in float.
  RONDO_ASSIGN(Model integer, FinishModel(std::move(graph), ModelAccess::PassOf(model)));
  RONDO_ASSIGN(const std::string error, ReportError(model, integer, inputs));
  std::string report = Format("Layers made integer: %d.", count) +
                       ReportFloatOps(ModelAccess::GraphOf(integer)) + "\n" + error;
  return Quantized{std::move(integer), std::move(report)};
}

}  // namespace

std::vector<std::string> QuantizeFlags() {
  std::vector<std::string> flags = DataFlags();
  flags.insert(flags.begin(), {"quantize", "calibration"});
  return flags;
}

Result<std::optional<Quantized>> QuantizeWithFlags(const Model& model) {
  if (!FLAGS_calibration.empty() && FLAGS_quantize != "int8")
    return InvalidArgument("--calibration goes with --quantize=int8");
  if (FLAGS_quantize.empty()) return std::optional<Quantized>();
  constexpr const char* kNames[] = {"float16", "int8"};
  RONDO_ASSIGN(const int index, Choose("quantize", FLAGS_quantize, kNames));
  const DType type = index == 0 ? DType::kFloat16 : DType::kInt8;
  RONDO_ASSIGN(Quantized result,
               FLAGS_calibration.empty() ? NarrowWeightsOf(model, type) : IntegerFormOf(model));
  return std::optional(std::move(result));
}

}  // namespace rondo::cli
