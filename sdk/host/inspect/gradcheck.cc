#include "rondo/gradcheck.h"

#include <algorithm>
#include <cmath>

#include "autograd/check/gradient_check.h"
#include "engine/specialize.h"
#include "ops/common/element.h"
#include "ops/op_code.h"
#include "ops/registry.h"
#include "passes/state/calls.h"
#include "passes/state/variables.h"
#include "passes/training/logits.h"
#include "sdk/host/random_inputs.h"
#include "sdk/model_access.h"
#include "sdk/state.h"
#include "sdk/training/trainable.h"

namespace rondo {
namespace {

// A confident classifier's probabilities hardly move, so their gradients are mostly float32's
// rounding. Its logits, from which a cross-entropy trains it, are therefore checked with them.
void AddLogitsToOutputs(Graph& graph) {
  for (int i = 0, count = graph.output_count(); i < count; ++i) {
    const TensorId output = graph.main().outputs[i];
    const Result<TensorId> logits = LogitsOf(graph, output);
    if (!logits.ok() || *logits == output) continue;
    graph.main().outputs.insert(graph.main().outputs.begin() + graph.output_count(), *logits);
  }
}

Result<Graph> SpecializeOneCall(const Graph& canonical, const SpecializeOptions& options) {
  RONDO_ASSIGN(Graph graph, Specialize(canonical, Float32Ops(), options));
  AddLogitsToOutputs(graph);
  return graph;
}

// The third call is the first whose state comes from one that was itself computed.
Result<Graph> SpecializeThreeCalls(const Model& model, Graph canonical, const std::string& state,
                                   SpecializeOptions options) {
  RONDO_ASSIGN(const std::vector<PortPair> pairs,
               ReadStatePairs(ModelAccess::GraphOf(model), state));
  RONDO_TRY(MakeStateVariables(canonical, pairs));
  RONDO_TRY(WidenVariables(canonical));
  RONDO_ASSIGN(Graph graph, SpecializeCarrying(std::move(canonical), std::move(options)));
  AddLogitsToOutputs(graph);
  std::vector<Shape> shapes;
  for (int i = 0; i < graph.output_count(); ++i)
    shapes.push_back(graph.tensors[graph.main().outputs[i]].shape);
  RONDO_TRY(
      ScanOverCalls(graph, {.calls = 3, .held = std::vector<bool>(graph.input_count())}, shapes));
  return graph;
}

// As training does, this takes the values of a 16-bit output before they are rounded.
void TakeOutputsUnrounded(Graph& graph) {
  for (const Node& node : graph.main().nodes) {
    if (node.op == OpCode::kCast && IsHalf(graph.tensors[node.outputs[0]].type))
      std::ranges::replace(graph.main().outputs, node.outputs[0], node.inputs[0]);
  }
}

// The graph with each parameter's elements shrunk by up to a thousandth. Stored values can lie
// exactly on a kink, where there is no derivative to compare with: a quantiser clamps an
// embedding's output at the table's own extremes.
Graph Nudged(Graph graph, Random& random) {
  for (const Parameter& parameter : graph.parameters) {
    Tensor& tensor = graph.tensors[parameter.tensor];
    std::vector<float> values(tensor.values<float>().begin(), tensor.values<float>().end());
    for (float& value : values) value *= random.Uniform(0.999F, 0.9995F);
    tensor.data = Bytes::Copy(std::as_bytes(std::span(values)));
  }
  return graph;
}

}  // namespace

Result<GradcheckReport> Gradcheck(const Model& model, const GradcheckOptions& options) {
  // More than one, so that the batched kernels are the ones checked.
  constexpr int kCalls = 2;
  constexpr std::size_t kMostDraws = 6;
  if (options.samples < 0) return InvalidArgument("`samples` must not be negative");
  RONDO_ASSIGN(const Trainable trainable, SelectTrainable(model, options.trainable));
  const std::vector<Parameter>& parameters = trainable.constants.parameters;
  if (parameters.empty()) return InvalidArgument("`trainable` selects nothing to check");
  const SpecializeOptions specialize{.trainable = parameters, .unroll_loops = true};
  RONDO_ASSIGN(Graph graph,
               options.state.empty()
                   ? SpecializeOneCall(trainable.graph, specialize)
                   : SpecializeThreeCalls(model, trainable.graph, options.state, specialize));
  TakeOutputsUnrounded(graph);
  RONDO_ASSIGN(const Model ports, WithStateVariables(model, options.state));
  std::vector<TensorInfo> fed;
  for (const TensorId id : graph.main().inputs) fed.push_back(InfoOf("", graph.tensors[id]));

  const int integer_limit = FindIntegerLimit(model);
  Random random(options.seed);
  const auto check_with = [&](std::optional<int> setting) {
    std::vector<Array> inputs = RandomArrays(fed, kCalls, integer_limit, random);
    if (setting) ApplySetting(ports.inputs(), *setting, inputs);
    GradientCheckOptions check{
        .calls = kCalls, .samples = options.samples, .seed = options.seed, .poll = options.poll};
    for (const Array& input : inputs) check.inputs.push_back(input.data);
    const GradientCheckOps ops = {Float32Ops(), Float32Backward, Float64Ops(), Float64Backward};
    Result<std::vector<GradientReport>> reports = CheckGradients(graph, ops, check);
    // A wrong gradient is wrong nearby too. One that is not finite gets no second try.
    const auto is_finite = [](const GradientReport& one) {
      return std::isfinite(one.float64_error + one.float32_error);
    };
    if (!reports.ok() || std::ranges::all_of(*reports, &GradientReport::ok) ||
        !std::ranges::all_of(*reports, is_finite))
      return reports;
    return CheckGradients(Nudged(graph, random), ops, check);
  };
  const auto is_unreached = [](const GradientReport& one) { return one.largest == 0 && one.ok(); };

  // An arm may reject the sizes that suit the other, so one draw that runs is enough.
  std::vector<std::optional<int>> settings = SettingsOf(model);
  const auto branches = [](const Node& node) { return node.op == OpCode::kIf; };
  for (const Block& block : graph.blocks) {
    if (std::any_of(block.nodes.begin(), block.nodes.end(), branches)) settings.resize(kMostDraws);
  }
  std::vector<GradientReport> results;
  Status failure;
  for (std::size_t draw = 0; draw < settings.size(); ++draw) {
    const Result<std::vector<GradientReport>> drawn = check_with(settings[draw]);
    if (!drawn.ok()) {
      if (options.poll) RONDO_TRY(options.poll());
      if (failure.ok()) failure = drawn.status();
      continue;
    }
    if (results.empty()) results = *drawn;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_unreached(results[i]) || !(*drawn)[i].ok()) results[i] = (*drawn)[i];
    }
    if (std::none_of(results.begin(), results.end(), is_unreached)) break;
    // A clamp near the output, as in a quantised file, may have cut off every gradient.
    if (std::ranges::all_of(results, is_unreached)) settings.resize(kMostDraws);
  }
  if (results.empty()) RONDO_TRY(failure);

  GradcheckReport report{.float64_tolerance = kFloat64Tolerance,
                         .float32_tolerance = kFloat32Tolerance};
  for (const GradientReport& result : results) {
    report.gradients.push_back(
        {result.name, result.largest, result.float64_error, result.float32_error, result.ok()});
    report.failed += result.ok() ? 0 : 1;
    report.unreached += is_unreached(result) ? 1 : 0;
  }
  return report;
}

}  // namespace rondo
