#include "passes/axes/axis.h"

#include <algorithm>
#include <cstdlib>

#include "ops/movement/view.h"
#include "ops/registry.h"
#include "passes/predicates.h"

namespace rondo {
namespace {

constexpr Course kLost = {Course::kLost};

// The axis of a view that moves along the input's `axis`, or -1.
int MovingAlong(const View& view, const Shape& x, int axis) {
  const int stride = StridesOf(x)[axis];
  for (int i = 0; i < view.shape.rank(); ++i) {
    const int step = std::abs(view.strides[i]);
    if (view.shape[i] > 1 && step >= stride && step < stride * x[axis]) return i;
  }
  return -1;
}

bool IsReshape(const View& view, const Shape& x) {
  return view.shape.size() == x.size() && view.is_contiguous();
}

// The rules for one node that has an input along the axis.
class Follower {
 public:
  Follower(const Graph& graph, const Node& node, const AxisTrace& trace)
      : graph_(graph), node_(node), view_(graph.tensors, node), trace_(trace) {}

  Course OutputOf(int output) const {
    if (KindOf(node_.op) == OpKind::kView) return ThroughView(output);
    if (KindOf(node_.op) == OpKind::kElementwise) return Alike(/*broadcasts=*/true, 0);
    if (IsRecurrent(node_.op)) return ThroughRecurrent(output);
    if (node_.op == OpCode::kGather) return ThroughGather();
    if (IsJoin(node_.op)) return ThroughJoin();
    if (node_.op == OpCode::kUpdateSlice) return Alike(/*broadcasts=*/false, 0);
    if (node_.op == OpCode::kMatMul && KindAt(1) == Course::kAlong) return ThroughStackedProducts();
    for (int i = 1; i < view_.input_count(); ++i) {
      if (KindAt(i) != Course::kApart) return kLost;
    }
    if (node_.op != OpCode::kDense) return Moved(0, AxisAfterUnaryOp());
    const Shape& weights = view_.input(1).shape;
    const int stride = trace_.courses[node_.inputs[0]].stride;
    return stride % weights[1] == 0 ? Course{Course::kAlong, stride / weights[1] * weights[0]}
                                    : kLost;
  }

  // For a recurrent op.
  bool steps() const {
    const int time = TimeAxisOf(node_);
    return (AxisAt(0) == time || AxisAt(RecurrentInput::kMask) == time) &&
           view_.input(0).shape[time] == trace_.size;
  }
  // The first input that has the positions along the op's batch, or -1.
  int batched_input() const {
    namespace In = RecurrentInput;
    for (const int input : {In::kX, In::kInitialState, In::kMask, In::kLengths, In::kInitialCell}) {
      if (AxisAt(input) == (input == In::kX || input == In::kMask ? 1 - TimeAxisOf(node_) : 0))
        return input;
    }
    return -1;
  }

 private:
  Course::Kind KindAt(int input) const {
    return view_.has_input(input) ? trace_.courses[node_.inputs[input]].kind : Course::kApart;
  }
  int AxisAt(int input) const {
    return view_.has_input(input) ? trace_.AxisIn(graph_, node_.inputs[input]) : -1;
  }
  static int Absolute(std::int64_t axis, int rank) {
    return static_cast<int>(axis < 0 ? axis + rank : axis);
  }

  // The axis of `input` that holds the positions has become axis `to` of the output.
  Course Moved(int input, int to, int output = 0) const {
    const Shape& x = view_.input(input).shape;
    const Shape& y = view_.output(output).shape;
    const int from = AxisAt(input);
    if (to < 0 || y[to] != x[from]) return kLost;
    const int inner = trace_.courses[node_.inputs[input]].stride / StridesOf(x)[from];
    return {Course::kAlong, StridesOf(y)[to] * inner};
  }

  Course ThroughView(int output) const {
    const Shape& x = view_.input(0).shape;
    const View view = (*ViewsOf(view_))[output];
    if (IsReshape(view, x)) return trace_.courses[node_.inputs[0]];
    const int axis = AxisAt(0);
    const int stride = StridesOf(x)[axis];
    const int moving = MovingAlong(view, x, axis);
    if (moving >= 0) return view.strides[moving] == stride ? Moved(0, moving, output) : kLost;
    const bool last = x[axis] == trace_.size && view.offset / stride % x[axis] == x[axis] - 1;
    return last ? Course{Course::kLatest} : kLost;
  }

  // All inputs must agree on where the positions go, with ranks aligned at the end. The others
  // must broadcast over steps. From axis `inserted` on, the output's axes are `shift` further on.
  Course Alike(bool broadcasts, int shift, int inserted = 0) const {
    const int rank = view_.output(0).shape.rank() - shift;
    Course result;
    int axis = -1;
    for (int i = 0; i < view_.input_count(); ++i) {
      if (KindAt(i) != Course::kAlong) continue;
      axis = AxisAt(i) + rank - view_.input(i).shape.rank();
      const Course course = Moved(i, axis + (axis >= inserted ? shift : 0));
      if (course.kind == Course::kLost ||
          (result.kind == Course::kAlong && result.stride != course.stride))
        return kLost;
      result = course;
    }
    for (int i = 0; i < view_.input_count() && trace_.kind == AxisKind::kTime; ++i) {
      if (KindAt(i) == Course::kAlong) continue;
      const Shape& shape = view_.input(i).shape;
      const int own = axis - (rank - shape.rank());
      if (!broadcasts || (own >= 0 && shape[own] != 1)) return kLost;
    }
    return result;
  }

  Course ThroughJoin() const {
    const int axis =
        Absolute(view_.attributes<AxisAttributes>().axis, view_.output(0).shape.rank());
    return Alike(/*broadcasts=*/false, node_.op == OpCode::kPack ? 1 : 0, axis);
  }

  Course ThroughStackedProducts() const {
    for (int i = 0; i < 2; ++i) {
      if (AxisAt(i) >= view_.input(i).shape.rank() - 2) return kLost;
    }
    return Alike(/*broadcasts=*/true, 0);
  }

  Course ThroughGather() const {
    const auto attributes = view_.attributes<GatherAttributes>();
    const Tensor& indices = view_.input(1);
    const int axis = Absolute(attributes.axis, view_.input(0).shape.rank());
    if (attributes.batch_dims != 0) return kLost;
    if (KindAt(1) == Course::kAlong)
      return KindAt(0) == Course::kApart ? Moved(1, axis + AxisAt(1)) : kLost;
    if (AxisAt(0) != axis)
      return Moved(0, AxisAt(0) + (AxisAt(0) > axis ? indices.shape.rank() - 1 : 0));
    if (!indices.is_constant() || indices.shape.size() != 1 ||
        view_.input(0).shape[axis] != trace_.size)
      return kLost;
    return Absolute(IntsOf(indices)[0], trace_.size) == trace_.size - 1 ? Course{Course::kLatest}
                                                                        : kLost;
  }

  Course ThroughRecurrent(int output) const {
    const bool sequence = output == RecurrentOutput::kSequence;
    if (trace_.kind == AxisKind::kTime && KindAt(0) != Course::kAlong) return kLost;
    if (!steps()) {
      const int input = batched_input();
      return input < 0 ? kLost : Moved(input, sequence ? 1 - TimeAxisOf(node_) : 0, output);
    }
    if (trace_.kind == AxisKind::kBatch) return kLost;
    for (int i = 1; i < view_.input_count(); ++i) {
      const bool mask = i == RecurrentInput::kMask && view_.has_input(i);
      if (mask ? AxisAt(i) != AxisAt(0) : KindAt(i) != Course::kApart) return kLost;
    }
    return sequence ? Moved(0, AxisAt(0), output) : Course{Course::kLatest};
  }

  int AxisAfterReduction(const std::vector<std::int64_t>& axes, bool keep_dims) const {
    unsigned reduced = 0;
    for (const std::int64_t axis : axes)
      reduced |= 1U << Absolute(axis, view_.input(0).shape.rank());
    const int axis = AxisAt(0);
    if (((reduced >> axis) & 1) != 0) return -1;
    return keep_dims ? axis : axis - __builtin_popcount(reduced & ((1U << axis) - 1));
  }

  int AxisAfterWindow() const {
    const int axis = AxisAt(0);
    if (axis == 0 || axis == 3) return axis == 0 ? 0 : -1;
    const auto window = view_.attributes<WindowAttributes>();
    const int size = view_.has_input(1) ? view_.input(1).shape[axis] : window.size[axis - 1];
    return size == 1 && window.stride[axis - 1] == 1 && window.pad_before[axis - 1] == 0 ? axis
                                                                                         : -1;
  }

  // Where input 0's axis ends up, for an op whose other inputs are apart; -1 if it is mixed.
  int AxisAfterUnaryOp() const {
    const int axis = AxisAt(0);
    const int rank = view_.input(0).shape.rank();
    switch (node_.op) {
      case OpCode::kSoftmax:
      case OpCode::kLogSoftmax:
      case OpCode::kL2Normalize:
        return axis < rank - 1 ? axis : -1;
      case OpCode::kLayerNorm:
        return axis < Absolute(view_.attributes<NormAttributes>().axis, rank) ? axis : -1;
      case OpCode::kInstanceNorm:
        return axis == 0 ? 0 : -1;
      case OpCode::kMatMul: {
        const Shape& b = view_.input(1).shape;
        const int own = axis - (rank - b.rank());
        const bool shared = axis == rank - 2 || own < 0 || b[own] == 1;
        const bool kept =
            axis < rank - 1 && shared && !view_.attributes<MatMulAttributes>().transpose_a;
        return kept ? axis + view_.output(0).shape.rank() - rank : -1;
      }
      case OpCode::kTransposeConv:
        // A stated output shape holds for one number of steps only.
        return view_.has_input(3) && trace_.kind == AxisKind::kTime ? -1 : AxisAfterWindow();
      case OpCode::kConv:
      case OpCode::kDepthwiseConv:
      case OpCode::kAveragePool:
      case OpCode::kMaxPool:
        return AxisAfterWindow();
      case OpCode::kPad:
        return IntsOf(view_.input(1))[2 * axis] == 0 ? axis : -1;
      case OpCode::kTile:
        return axis;
      case OpCode::kCumSum:
        return axis != Absolute(IntsOf(view_.input(1))[0], rank) ? axis : -1;
      case OpCode::kArgMax:
      case OpCode::kArgMin:
        return AxisAfterReduction({view_.attributes<ArgAttributes>().axis}, false);
      default:
        if (!IsReduction(node_.op)) return -1;
        return AxisAfterReduction(IntsOf(view_.input(1)),
                                  view_.attributes<ReduceAttributes>().keep_dims);
    }
  }

  const Graph& graph_;
  const Node& node_;
  NodeView view_;
  const AxisTrace& trace_;
};

int FindAxis(const Graph& graph, int input, AxisKind kind) {
  const Shape& shape = graph.tensors[graph.main().inputs[input]].shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 2) continue;
    std::vector<int> axes(input + 1, -1);
    axes[input] = axis;
    const AxisTrace trace = FollowAxis(graph, axes, kind);
    if (!(kind == AxisKind::kTime ? trace.stepping : trace.batching).empty()) return axis;
  }
  return -1;
}

std::vector<int> IntsIn(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace

int AxisHolding(const Shape& shape, int stride, int size) {
  if (shape.size() == 0) return -1;
  const Shape strides = StridesOf(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (stride % strides[axis] == 0 &&
        strides[axis] * shape[axis] % (std::int64_t{stride} * size) == 0)
      return axis;
  }
  return -1;
}

int AxisTrace::AxisIn(const Graph& graph, TensorId id) const {
  const bool along = id < std::ssize(courses) && courses[id].kind == Course::kAlong;
  return along ? AxisHolding(graph.tensors[id].shape, courses[id].stride, size) : -1;
}

AxisTrace FollowAxis(const Graph& graph, const std::vector<int>& input_axes, AxisKind kind) {
  AxisTrace trace{.kind = kind, .courses = std::vector<Course>(graph.tensors.size())};
  for (std::size_t i = 0; i < input_axes.size(); ++i) {
    const int axis = input_axes[i];
    if (axis < 0) continue;
    const TensorId id = graph.main().inputs[i];
    trace.size = graph.tensors[id].shape[axis];
    trace.courses[id] = graph.tensors[id].shape.size() > 0
                            ? Course{Course::kAlong, StridesOf(graph.tensors[id].shape)[axis]}
                            : kLost;
  }
  for (int index = 0; index < std::ssize(graph.main().nodes); ++index) {
    const Node& node = graph.main().nodes[index];
    const auto reads = [&](Course::Kind sought) {
      return std::any_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
        return id != kNone && trace.courses[id].kind == sought;
      });
    };
    const bool along = reads(Course::kAlong);
    const bool lost = reads(Course::kLost);
    const bool latest = reads(Course::kLatest);
    const Follower follower(graph, node, trace);
    if (along && IsRecurrent(node.op)) {
      if (follower.steps()) trace.stepping.push_back(index);
      if (follower.batched_input() >= 0) trace.batching.push_back(index);
    }
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      const TensorId id = node.outputs[output];
      if (id == kNone) continue;
      Course& course = trace.courses[id];
      if (!along) {
        course.kind = lost ? Course::kLost : latest ? Course::kLatest : Course::kApart;
        continue;
      }
      course = lost || latest ? kLost : follower.OutputOf(output);
      if (course.kind == Course::kAlong && trace.AxisIn(graph, id) < 0) course = kLost;
      if (course.kind == Course::kLatest && kind == AxisKind::kBatch) course = kLost;
      if (course.kind == Course::kLost && trace.obstacle.ok()) {
        trace.first_obstacle = index;
        trace.obstacle = Unsupported("%s reads across the steps",
                                     DescribeNode(graph.tensors, node, Float32Ops()).c_str());
      }
    }
  }
  return trace;
}

int TimeAxisOf(const Node& node) { return node.attributes.as<RecurrentAttributes>().time_axis(); }

int StepsOf(const Graph& graph, const Node& node) {
  return graph.tensors[node.inputs[0]].shape[TimeAxisOf(node)];
}

int BatchOf(const Graph& graph, const Node& node) {
  return graph.tensors[node.inputs[0]].shape[1 - TimeAxisOf(node)];
}

int FindTimeAxis(const Graph& graph, int input) { return FindAxis(graph, input, AxisKind::kTime); }

int FindBatchAxis(const Graph& graph, int input) {
  return FindAxis(graph, input, AxisKind::kBatch);
}

void EmitResized(Emitter& emitter, const AxisTrace& trace, const Node& node, TensorId x, int size) {
  const Graph& graph = emitter.graph();
  const int axis = node.inputs.empty() ? -1 : trace.AxisIn(graph, node.inputs[0]);
  if (axis < 0 || KindOf(node.op) != OpKind::kView) {
    Node copy = node;
    if (axis >= 0) copy.inputs[0] = x;
    if (axis >= 0 && node.op == OpCode::kGather &&
        trace.courses[node.outputs[0]].kind == Course::kLatest) {
      copy.inputs[1] =
          emitter.Constant(MakeConstant<int>(graph.tensors[node.inputs[1]].shape, {size - 1}));
    }
    emitter.Add(std::move(copy));
    return;
  }

  const Shape shape = graph.tensors[node.inputs[0]].shape;
  const int stride = StridesOf(shape)[axis];
  const int period = stride * shape[axis];  // Strides of outer axes are multiples of this.
  // Too large a size is refused when the graph is specialised again.
  const auto scaled = [&](int value) {
    return static_cast<int>(
        std::clamp(std::int64_t{value} / trace.size * size, -2 * kMaxElements, 2 * kMaxElements));
  };
  std::vector<View> views = *ViewsOf(NodeView(graph.tensors, node));
  for (std::size_t output = 0; output < views.size(); ++output) {
    const TensorId id = node.outputs[output];
    if (id == kNone) continue;
    View& view = views[output];
    const bool reshape = IsReshape(view, shape);
    const int kept = trace.AxisIn(graph, id);
    if (kept >= 0) view.shape[kept] = scaled(view.shape[kept]);
    if (reshape) {
      emitter.Add({OpCode::kReshape, {x, emitter.Ints(IntsIn(view.shape))}, {id}});
      continue;
    }
    for (int i = 0; i < view.shape.rank(); ++i) {
      if (std::abs(view.strides[i]) >= period) view.strides[i] = scaled(view.strides[i]);
    }
    view.offset = scaled(view.offset / period * period) +
                  (kept >= 0 ? 0 : scaled(period) - stride) + view.offset % stride;
    emitter.Add({OpCode::kView,
                 {x, emitter.Ints(IntsIn(view.shape)), emitter.Ints(IntsIn(view.strides)),
                  emitter.Ints({view.offset})},
                 {id}});
  }
}

}  // namespace rondo
