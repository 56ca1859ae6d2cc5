#include "passes/training/lengths.h"

#include <algorithm>
#include <numeric>

#include "engine/specialize.h"
#include "ops/graph/editor.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"
#include "passes/axes/resize.h"
#include "passes/stream/pace.h"

namespace rondo {
namespace {

bool GivesTheLatest(const AxisTrace& trace, const Node& node) {
  return std::any_of(node.outputs.begin(), node.outputs.end(), [&](TensorId id) {
    return id != kNone && trace.courses[id].kind == Course::kLatest;
  });
}

// Whether the layers that read across steps only look back, and give a step for each that they
// take. What follows a sample's end then reaches none of its steps. A history would keep it,
// though.
bool IsCausal(const Graph& graph, const AxisTrace& trace) {
  if (!trace.obstacle.ok() || !graph.variables.empty()) return false;
  const Result<std::vector<Pace>> paces = FindPaces(graph, trace, 1);
  if (!paces.ok()) return false;
  const auto keeps_pace = [&](TensorId id) {
    return id == kNone || (*paces)[id].steps == 0 ||
           ((*paces)[id].steps == 1 && (*paces)[id].is_even());
  };
  for (const Node& node : graph.main().nodes) {
    if ((TakesSteps(node.op) || GivesTheLatest(trace, node)) &&
        !std::all_of(node.inputs.begin(), node.inputs.end(), keeps_pace))
      return false;
  }
  return std::all_of(graph.main().outputs.begin(), graph.main().outputs.end(), keeps_pace);
}

Result<AxisTrace> FollowTime(const Graph& graph, std::vector<int> axes) {
  int steps = 0;
  for (int i = 0; i < graph.input_count(); ++i) {
    if (axes[i] < 0) continue;
    const int size = graph.tensors[graph.main().inputs[i]].shape[axes[i]];
    if (steps > 0 && size != steps)
      return Unsupported("the inputs have %d and %d steps", steps, size);
    steps = size;
  }
  if (steps < 2) axes.clear();
  AxisTrace trace = FollowAxis(graph, axes, AxisKind::kTime);
  if (kKeepsHistories && !trace.obstacle.ok()) {
    AxisTrace windows = FollowAxis(graph, axes, AxisKind::kStream);
    if (IsCausal(graph, windows)) return windows;
  }
  RONDO_TRY(trace.obstacle);
  if (trace.stepping.empty())
    return Unsupported("no fused recurrent op or scan steps along an axis of the inputs");
  return trace;
}

// Has a scan skip the rows from each sample's length on.
Status StopScan(Editor& editor, const Node& scan, TensorId lengths, int samples,
                const AxisTrace& batch) {
  const Graph& graph = editor.graph();
  const int carried = scan.attributes.as<ScanAttributes>().carried;
  std::vector<int> sample_axes;
  if (samples > 1) {
    for (int i = 0; i < carried; ++i) {
      const TensorId state = graph.blocks[scan.blocks[0]].inputs[i];
      const int axis = sample_axes.emplace_back(batch.AxisIn(graph, state));
      if (axis < 0 || graph.tensors[state].shape[axis] != samples) {
        return Unsupported("%s carries a value that has no axis for the samples",
                           DescribeNode(graph.tensors, scan, Float32Ops()).c_str());
      }
    }
  }
  std::vector<int> steps(RowCount(graph, scan));
  std::iota(steps.begin(), steps.end(), 0);
  const TensorId rows =
      editor.EmitAt(scan).Constant(MakeConstant({RowCount(graph, scan), 1}, steps));
  MaskScan(editor, scan, editor.Op(OpCode::kLess, {rows, lengths}), sample_axes);
  return {};
}

Result<LengthsInfo> Rewrite(Graph& graph, int samples, const std::vector<int>& time_axes) {
  RONDO_ASSIGN(const AxisTrace trace, FollowTime(graph, time_axes));
  LengthsInfo info{trace.size};
  for (int i = 0; i < graph.output_count(); ++i) {
    const TensorId id = graph.main().outputs[i];
    const int step_size = trace.courses[id].stride;
    if (step_size > 0 && graph.tensors[id].shape.size() !=
                             static_cast<std::size_t>(samples) * trace.size * step_size) {
      return Unsupported("the steps are not the first axis of a sample of output '%s'",
                         graph.tensors[id].name.c_str());
    }
    info.step_sizes.push_back(step_size);
  }

  AxisTrace batch;
  if (kHasScans && samples > 1)
    batch = FollowAxis(graph, std::vector<int>(graph.input_count(), 0), AxisKind::kBatch);

  const TensorId lengths =
      graph.AddTensor({.name = "lengths", .type = DType::kInt32, .shape = {samples}});
  graph.main().inputs.insert(graph.main().inputs.begin() + graph.input_count(), lengths);
  Editor editor(graph);
  const TensorId last = editor.Op(OpCode::kSub, {lengths, editor.Int(1)});
  for (int index = 0; index < std::ssize(graph.main().nodes); ++index) {
    const Node& node = graph.main().nodes[index];
    const auto refuse = [&](const char* reason) {
      return Unsupported("%s %s", DescribeNode(graph.tensors, node, Float32Ops()).c_str(), reason);
    };
    if (!node.blocks.empty() && !IsScan(node.op)) return refuse("has a subgraph");
    const int axis = trace.AxisIn(graph, node.inputs[0]);
    const bool takes_last = axis >= 0 && GivesTheLatest(trace, node);
    const bool steps = std::count(trace.stepping.begin(), trace.stepping.end(), index) > 0;
    if (steps && IsScan(node.op)) {
      RONDO_TRY(StopScan(editor, node, lengths, samples, batch));
    } else if (steps) {
      if (node.input(RecurrentInput::kLengths) != kNone) return refuse("has lengths already");
      std::vector<TensorId>& inputs = editor.Modify(node).inputs;
      inputs.resize(RecurrentInput::kCount, kNone);
      inputs[RecurrentInput::kLengths] = lengths;
    } else if (takes_last) {
      if (samples > 1) return refuse("takes the last step of a fixed batch");
      const TensorId step =
          editor.EmitAt(node).Op(OpCode::kGather, {node.inputs[0], last}, GatherAttributes{axis});
      EmitResized(editor, trace, node, step, 1);
    }
  }
  editor.Commit();
  RONDO_ASSIGN(graph, Specialize(graph, Float32Ops(),
                                 {.trainable = graph.parameters, .carry_variables = true}));
  return info;
}

}  // namespace

Result<LengthsInfo> AddLengths(Graph& graph, int samples, const std::vector<int>& time_axes) {
  Result<LengthsInfo> info = Rewrite(graph, samples, time_axes);
  if (!info.ok()) return WithContext(info.status(), "cannot take samples of different lengths");
  return info;
}

}  // namespace rondo
