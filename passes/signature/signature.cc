#include "passes/signature/signature.h"

#include <algorithm>
#include <bit>

#include "engine/specialize.h"
#include "ops/registry.h"
#include "ops/traits.h"
#include "passes/axes/axis.h"
#include "passes/axes/series.h"
#include "passes/signature/declarations.h"
#include "passes/signature/state.h"

namespace rondo {
namespace {

constexpr int kMostUnrolledNodes = 50000;

// The graph as axes can be followed through it: with its loops unrolled and no dynamic axis of size
// 1, as far as it admits that.
Result<Graph> SpecializeForTracing(const Graph& graph) {
  SpecializeOptions options{.unroll_loops = true, .max_nodes = kMostUnrolledNodes};
  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    Shape& shape = options.input_shapes.emplace_back(input.shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (input.is_dynamic(axis) && shape[axis] == 1) shape[axis] = 2;
    }
  }
  Result<Graph> example = Specialize(graph, Float32Ops(), std::move(options));
  return example.ok() ? std::move(example) : Specialize(graph, Float32Ops());
}

int FirstAxisOfSize(const Shape& shape, int size, unsigned skipped = 0) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == size && (skipped >> axis & 1) == 0) return axis;
  }
  return -1;
}

unsigned BitOf(int axis) { return axis < 0 ? 0 : 1U << axis; }

// What the graph does with the axes of one input. Each field is the first such axis, or -1.
struct AxisEvidence {
  int stepped = -1;           // A recurrent op or a scan steps along it, by preference forwards.
  int batched = -1;           // It is the batch of one of those.
  int windowed = -1;          // A window slides along it.
  int mixed = -1;             // Of the first two, the one that cannot be the batch.
  bool may_be_bands = false;  // The stepped axis is also a batch, or is only run backwards.
};

class SignatureFinder {
 public:
  SignatureFinder(const Graph& graph, const Graph& example, Signature declared)
      : graph_(graph), example_(example), result_(std::move(declared)) {}

  Signature Find(bool pair_states) && {
    for (int i = 0; i < graph_.input_count(); ++i) evidence_.push_back(Examine(i));
    if (graph_.input_count() > 0) FindBatchAxes();
    if (pair_states) PairStates(example_, graph_.file, result_);
    for (int i = 0; i < graph_.input_count(); ++i) Settle(result_.inputs[i].time_axis, TimeAxis(i));
    FindOutputAxes();
    return std::move(result_);
  }

 private:
  const Tensor& input(int index) const { return graph_.tensors[graph_.main().inputs[index]]; }
  const Shape& traced(int index) const {
    return example_.tensors[example_.main().inputs[index]].shape;
  }
  static void Settle(int& field, int inferred) {
    if (field == kUndeclared) field = inferred;
  }
  static std::vector<int> Only(int index, int axis) {
    std::vector<int> axes(index + 1, -1);
    axes[index] = axis;
    return axes;
  }

  AxisEvidence Examine(int index) {
    const Shape& shape = traced(index);
    AxisEvidence found;
    bool forwards = false;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] < 2) continue;
      const SeriesTrace trace = FollowSeries(example_, Only(index, axis));
      const bool own_forwards =
          std::none_of(trace.stepping.begin(), trace.stepping.end(),
                       [&](int i) { return trace.RunsBackwards(example_.main().nodes[i]); });
      if (!trace.stepping.empty() && (found.stepped < 0 || (own_forwards && !forwards))) {
        found.stepped = axis;
        found.may_be_bands = !trace.batching.empty() || !own_forwards;
        forwards = own_forwards;
      }
      if (!trace.batching.empty() && trace.stepping.empty() && found.batched < 0)
        found.batched = axis;
      if (trace.windowed && found.windowed < 0) found.windowed = axis;
      if (axis > 1 || shape.rank() < 2 || found.mixed >= 0 || !trace.batching.empty()) continue;
      if (!trace.stepping.empty() || GrowsNoOutput(index, axis) || IsMixedAlone(index, axis))
        found.mixed = axis;
    }
    if (const int time = result_.inputs[index].time_axis; time >= 0) found.mixed = time;
    return found;
  }

  // Whether the axis is dynamic, and yet no output has a whole part for each of its positions, or
  // grew when it was lengthened for tracing. It then counts no samples, whatever the ops are: a
  // model may cut a recording into frames by computed indices.
  bool GrowsNoOutput(int index, int axis) const {
    const int size = traced(index)[axis];
    const bool lengthened = size != input(index).shape[axis];
    for (int i = 0; i < graph_.output_count(); ++i) {
      const Shape& shape = example_.tensors[example_.main().outputs[i]].shape;
      const bool kept = lengthened && shape == graph_.tensors[graph_.main().outputs[i]].shape;
      if (!kept && shape.size() % size == 0) return false;
    }
    return input(index).is_dynamic(axis);
  }

  // Whether something mixes the positions of axis 0 or 1, and nothing those of the other.
  bool IsMixedAlone(int index, int axis) const {
    const AxisTrace trace = FollowAxis(example_, Only(index, axis), AxisKind::kBatch);
    if (trace.obstacle.ok()) return false;
    if (traced(index)[1 - axis] > 1)
      return FollowAxis(example_, Only(index, 1 - axis), AxisKind::kBatch).obstacle.ok();
    // An op without a rule may well keep them apart, and so may a product, in some other layout.
    const OpCode op = example_.main().nodes[trace.first_obstacle].op;
    return !IsMatrixProduct(op) &&
           (AxisRuleOf(op) != nullptr || KindOf(op) == OpKind::kView || TakesSteps(op));
  }

  // The batch axis as far as the file tells: a leading axis of 1, or the first dynamic axis whose
  // size is no guess. Otherwise -1.
  int StatedBatchAxis(int index) const {
    const Tensor& tensor = input(index);
    const int mixed = evidence_[index].mixed;
    const unsigned open =
        tensor.dynamic_axes & ~graph_.file.inputs[index].unsettled_axes & ~BitOf(mixed);
    const bool leads_with_one = tensor.shape.rank() > 0 && tensor.shape[0] == 1 && mixed != 0;
    const bool takes_one_sample = result_.inputs[0].batch_axis == 0 && !input(0).is_dynamic(0);
    // A state [1,batch,units] has its batch after an axis of 1.
    if (leads_with_one && (index == 0 || open == 0 || takes_one_sample)) return 0;
    return open != 0 ? std::countr_zero(open) : -1;
  }

  // The batch of the first recurrent op, or else the size beside the steps, or else the leading one
  // if all inputs and outputs share it, or else 1.
  int FixedBatch() const {
    for (const Node& node : example_.main().nodes) {
      if (IsRecurrent(node.op)) return BatchOf(example_, node);
    }
    const Shape& first = traced(0);
    if (first.rank() < 2) return 1;
    // Only a scan is left to tell these. The rows of a matrix of reals hold one sample's features.
    if (evidence_[0].batched == 0 || evidence_[0].batched == 1) return first[evidence_[0].batched];
    if (evidence_[0].stepped == 0 && first.rank() == 2 && IsReal(input(0).type)) return 1;
    if (evidence_[0].mixed == 0) return first[1];
    const auto all_lead_alike = [&](const std::vector<TensorId>& ids) {
      return std::all_of(ids.begin(), ids.end(), [&](TensorId id) {
        const Shape& shape = example_.tensors[id].shape;
        return shape.rank() > 0 && shape[0] == first[0];
      });
    };
    // A matrix of reals may be one sample, whose features are on axis 1.
    const bool has_sequences = (evidence_[0].mixed == 1 || first[1] == 1) &&
                               (first.rank() > 2 || IsIndex(input(0).type)) &&
                               FollowAxis(example_, {0}, AxisKind::kBatch).obstacle.ok();
    const bool shared = all_lead_alike(example_.main().inputs) &&
                        (has_sequences || all_lead_alike(example_.main().outputs));
    return shared ? first[0] : 1;
  }

  // The axis of an input that has a fixed batch of `samples`, or -1. A recurrent op's batch need
  // not be the samples: it may be the bands of one.
  int FixedBatchAxis(int index, int samples) const {
    const AxisEvidence& found = evidence_[index];
    const int axis = found.batched >= 0 ? found.batched : found.mixed == 0 ? 1 : 0;
    return axis < input(index).shape.rank() && input(index).shape[axis] == samples ? axis : -1;
  }

  int UnitBatchAxis(int index) const {
    if (const int axis = StatedBatchAxis(index); axis >= 0) return axis;
    const Shape& shape = input(index).shape;
    return evidence_[index].mixed == 0 && shape.rank() > 1 && shape[1] == 1
               ? 1
               : FirstAxisOfSize(shape, 1, BitOf(evidence_[index].mixed));
  }

  void FindBatchAxes() {
    int& first = result_.inputs[0].batch_axis;
    if (first == kUndeclared) {
      const int samples = StatedBatchAxis(0) < 0 ? FixedBatch() : 1;
      first = samples > 1 ? FixedBatchAxis(0, samples) : -1;
      if (first < 0) first = UnitBatchAxis(0);
      DoubtTheBatch();
    }
    if (first >= 0 && !input(0).is_dynamic(first))
      result_.samples_per_call = std::max(input(0).shape[first], 1);
    for (int i = 1; i < graph_.input_count(); ++i) {
      const int samples = result_.samples_per_call;
      Settle(result_.inputs[i].batch_axis,
             samples > 1 ? FixedBatchAxis(i, samples) : UnitBatchAxis(i));
    }
  }

  void DoubtTheBatch() {
    const int batch = result_.inputs[0].batch_axis;
    const Shape& shape = traced(0);
    // Behind a leading 1, which may be a single step, nothing may mix what would be the batch.
    // The last axis of reals holds the features, unless a layer says otherwise.
    const bool has_features = shape.rank() == 2 && IsReal(input(0).type);
    const bool may_be_one_step =
        batch == 0 && shape.rank() > 1 && shape[0] == 1 && shape[1] > 1 &&
        (evidence_[0].batched == 1 ||
         (!has_features && FollowAxis(example_, {1}, AxisKind::kBatch).obstacle.ok()));
    if (!may_be_one_step && (batch >= 0 || shape.rank() < 3)) return;
    result_.doubts.push_back(Format(
        "a whole call of input '%s' is taken for one sample; if it holds a batch, on axis 1 say, "
        "declare in0.batch=1 in `signature`",
        graph_.file.inputs[0].name.c_str()));
  }

  int TimeAxis(int index) const {
    const PortSignature& port = result_.inputs[index];
    const AxisEvidence& found = evidence_[index];
    const Shape& shape = traced(index);
    if (port.is_state) return -1;
    // In a model of one frame, ops of more steps run along something else, such as frequency. One
    // with no state, no axis for the frame and no sign of bands is an encoder, whose decoder takes
    // single steps.
    if (takes_one_step_) {
      const int unit = FirstAxisOfSize(shape, 1, BitOf(port.batch_axis));
      if (unit >= 0 && unit < shape.rank() - 1) return unit;
      const auto is_state = [](const PortSignature& other) { return other.is_state; };
      if (found.stepped < 0 || found.may_be_bands || graph_.HasState() ||
          std::any_of(result_.inputs.begin(), result_.inputs.end(), is_state))
        return -1;
    }
    // Beside a dynamic axis, windows along a fixed one run over something else, such as frequency.
    const unsigned open = input(index).dynamic_axes & ~BitOf(port.batch_axis);
    const bool over_bands = found.windowed >= 0 && open != 0 && (open & BitOf(found.windowed)) == 0;
    for (const int axis : {found.stepped, over_bands ? std::countr_zero(open) : found.windowed}) {
      if (axis >= 0 && axis != port.batch_axis) return axis;
    }
    // Otherwise by convention: the first axis beside the batch, unless it is the last of a tensor
    // of reals, and so holds the features.
    const int axis = port.batch_axis == 0 ? 1 : 0;
    const bool has_features = !IsIndex(input(index).type) && input(index).type != DType::kBool;
    if (axis >= shape.rank() - (has_features ? 1 : 0)) return -1;
    const int time = result_.inputs[0].time_axis;
    return index == 0 || (time >= 0 && traced(0)[time] == shape[axis]) ? axis : -1;
  }

  void FindOutputAxes() {
    std::vector<int> batch_axes;
    std::vector<int> time_axes;
    for (const PortSignature& port : result_.inputs) {
      batch_axes.push_back(port.batch_axis);
      time_axes.push_back(port.time_axis);
    }
    const SeriesTrace batch = FollowSeries(example_, batch_axes);
    const SeriesTrace time = FollowSeries(example_, time_axes);
    const bool has_batch = !batch_axes.empty() && batch_axes[0] >= 0;
    const int samples = has_batch ? traced(0)[batch_axes[0]] : 1;
    for (int i = 0; i < graph_.output_count(); ++i) {
      PortSignature& port = result_.outputs[i];
      const TensorId id = example_.main().outputs[i];
      Settle(port.time_axis, port.is_state ? -1 : time.AxisIn(example_, id));
      int axis = batch.AxisIn(example_, id);
      if (port.state_partner >= 0) axis = batch_axes[port.state_partner];
      // Where the trace ends early, the size has to tell.
      const unsigned dynamic = graph_.tensors[graph_.main().outputs[i]].dynamic_axes;
      const bool open = has_batch && samples > 1 && input(0).is_dynamic(batch_axes[0]);
      if (axis < 0 || axis >= example_.tensors[id].shape.rank())
        axis = FirstAxisOfSize(example_.tensors[id].shape, samples,
                               BitOf(port.time_axis) | (open ? ~dynamic : 0));
      Settle(port.batch_axis, axis);
    }
  }

  const Graph& graph_;
  const Graph& example_;
  Signature result_;
  std::vector<AxisEvidence> evidence_;  // By input.
  const bool takes_one_step_ = TakesOneStep(example_);
};

}  // namespace

Result<Signature> SignatureOf(const Graph& graph, bool pair_states) {
  if (graph.file.signature != nullptr) return *graph.file.signature;
  RONDO_ASSIGN(Signature declared, DeclaredSignature(graph));
  RONDO_ASSIGN(const Graph example, SpecializeForTracing(graph));
  return SignatureFinder(graph, example, std::move(declared)).Find(pair_states);
}

}  // namespace rondo
