#include "passes/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "base/error.h"
#include "ops/linear/narrow_weights.h"
#include "ops/op_code.h"
#include "passes/quantize/integer.h"
#include "rondo/convert.h"
#include "sdk/host/convert/compare.h"
#include "sdk/host/data/calls.h"
#include "sdk/host/random_inputs.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

// Gives a model's outputs on the calibration data.
using CalibrationRun = std::function<Result<std::vector<Array>>(const Model&)>;

Result<CalibrationRun> RunOnFiles(const Model& model, const QuantizeOptions& options,
                                  std::vector<std::string>& notes) {
  RONDO_ASSIGN(std::vector<CallData> inputs,
               ReadInputs(model, options.calibration, {options.data, /*stream=*/false, notes}));
  for (const CallData& input : inputs)
    RONDO_TRY(input.samples.file.CheckNumbers(/*allow_infinity=*/false));
  return CalibrationRun([inputs = std::move(inputs)](const Model& any) {
    return RunOnData(any, inputs, {.any_output_stacks = true});
  });
}

Result<CalibrationRun> RunOnBuffers(const Model& model, std::span<const ConstBuffer> buffers) {
  if (buffers.size() != model.inputs().size()) {
    return InvalidArgument("got %zu buffers, but the model has %zu inputs", buffers.size(),
                           model.inputs().size());
  }
  const std::size_t calls = std::max<std::size_t>(
      buffers[0].size / std::max<std::size_t>(model.inputs()[0].shape.size(), 1), 1);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    RONDO_TRY(CheckBuffer(buffers[i], "input", model.inputs()[i], calls));
    for (std::size_t at = 0; buffers[i].type == DType::kFloat32 && at < buffers[i].size; ++at) {
      if (std::isfinite(static_cast<const float*>(buffers[i].data)[at])) continue;
      return InvalidArgument("element %zu of input '%s' is not finite", at,
                             model.inputs()[i].name.c_str());
    }
  }
  return CalibrationRun([buffers, calls](const Model& any) -> Result<std::vector<Array>> {
    RONDO_ASSIGN(Runner runner, Runner::Prepare(any));
    return RunCalls(runner, buffers, calls);
  });
}

// The values that each tensor takes on the data.
Result<std::vector<ValueRange>> Calibrate(const Model& model, const CalibrationRun& run) {
  Graph graph = ModelAccess::GraphOf(model);
  std::vector<ValueRange> ranges(graph.tensors.size());
  const std::vector<TensorId> observed = ObserveRanges(graph);
  RONDO_ASSIGN(const Model observer, FinishModel(std::move(graph), nullptr));
  RONDO_ASSIGN(const std::vector<Array> extremes, run(observer));
  for (std::size_t output = 0; output < observed.size(); ++output) {
    for (std::size_t i = 0; i < extremes[output].size(); ++i)
      ranges[observed[output]].Include(static_cast<float>(extremes[output][i]));
  }
  return ranges;
}

// Names the ops that do arithmetic on floats in each call.
std::vector<std::string> FloatOpsOf(const Graph& graph) {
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
  return {names.begin(), names.end()};
}

Status MeasureError(const Model& model, const CalibrationRun& run, QuantizeReport& report) {
  RONDO_ASSIGN(const std::vector<Array> expected, run(model));
  RONDO_ASSIGN(const std::vector<Array> found, run(report.model));
  double sum = 0;
  double count = 0;
  for (std::size_t output = 0; output < expected.size(); ++output) {
    for (std::size_t i = 0; i < expected[output].size(); ++i, ++count) {
      if (found[output][i] == expected[output][i]) continue;
      const double error = std::abs(found[output][i] - expected[output][i]);
      report.largest_error = std::max(report.largest_error, error);
      sum += error;
    }
  }
  report.mean_error = sum / std::max(count, 1.0);
  return {};
}

Result<QuantizeReport> NarrowWeightsOf(const Model& model, DType type) {
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const int count, QuantizeWeights(graph, type));
  if (count == 0) {
    return InvalidArgument(
        "no recurrent, dense or convolution layer has float weights wider than %s", NameOf(type));
  }
  RONDO_ASSIGN(const Model narrow, FinishModel(std::move(graph), ModelAccess::PassOf(model)));
  RONDO_ASSIGN(const double error, LargestDifference(model, narrow, ExampleShapes(model)));
  return QuantizeReport{
      .model = narrow, .weight_tensors = count, .largest_error = error, .mean_error = std::nan("")};
}

Result<QuantizeReport> IntegerFormOf(const Model& model, const QuantizeOptions& options) {
  if (!kHasNarrowKernels) return Unsupported("this build leaves out integer ops (RONDO_QUANTIZED)");
  QuantizeReport report{model};
  const Result<CalibrationRun> run = options.calibration.empty()
                                         ? RunOnBuffers(model, options.calibration_buffers)
                                         : RunOnFiles(model, options, report.notes);
  const Result<std::vector<ValueRange>> ranges = run.ok() ? Calibrate(model, *run) : run.status();
  RONDO_TRY(WithContext(ranges.status(), "calibration"));
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(report.integer_layers, QuantizeToIntegers(graph, *ranges));
  if (report.integer_layers == 0) {
    return InvalidArgument(
        "no layer can be made integer, which takes a dense layer, a convolution, or a GRU with "
        "sigmoid, tanh and an initial state within [-1, 1]; leave out `calibration`");
  }
  RONDO_ASSIGN(const Model wide, FinishModel(std::move(graph), nullptr));
  graph = ModelAccess::GraphOf(wide);
  RONDO_ASSIGN(report.weight_tensors, QuantizeWeights(graph, DType::kInt8));
  RONDO_ASSIGN(report.model, FinishModel(std::move(graph), ModelAccess::PassOf(model)));
  report.float_ops = FloatOpsOf(ModelAccess::GraphOf(report.model));
  RONDO_TRY(MeasureError(model, *run, report));
  return report;
}

}  // namespace

Result<QuantizeReport> Quantize(const Model& model, const QuantizeOptions& options) {
  if (options.type != DType::kFloat16 && options.type != DType::kInt8)
    return InvalidArgument("weights can be quantised to float16 or int8, and to no other type");
  if (options.calibration.empty() && options.calibration_buffers.empty())
    return NarrowWeightsOf(model, options.type);
  if (options.type != DType::kInt8) return InvalidArgument("`calibration` goes with int8");
  if (!options.calibration.empty() && !options.calibration_buffers.empty())
    return InvalidArgument("set `calibration` or `calibration_buffers`, not both");
  return IntegerFormOf(model, options);
}

}  // namespace rondo
