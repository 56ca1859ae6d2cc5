#include "passes/axes/axis.h"

#include <algorithm>
#include <cstdlib>

#include "ops/movement/view.h"
#include "ops/registry.h"
#include "ops/traits.h"

namespace rondo {
namespace {

constexpr Course kLost = {Course::kLost};

// The rules for one node that has an input along the axis.
class Follower {
 public:
  Follower(const Graph& graph, const Node& node, const AxisTrace& trace)
      : graph_(graph), node_(node), view_(graph.tensors, node), trace_(trace) {}

  Course OutputOf(int output) {
    if (KindOf(node_.op) == OpKind::kView) return ThroughView(output);
    return IsRecurrent(node_.op) ? ThroughRecurrent(output) : ByRule(output);
  }

  // Why OutputOf lost the positions.
  Status Obstacle() const {
    std::string how;
    if (reach_ && (reach_->taps > 1 || reach_->stride > 1)) {
      how = Format(", in windows of %d with stride %d and dilation %d", reach_->taps,
                   reach_->stride, reach_->dilation);
    }
    if (reach_ && (reach_->pad_before != 0 || reach_->pad_after != 0))
      how +=
          Format(", padding them by %d before and %d after", reach_->pad_before, reach_->pad_after);
    return Unsupported("%s reads across the steps%s",
                       DescribeNode(graph_.tensors, node_, Float32Ops()).c_str(), how.c_str());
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

  // The axis of `input` that holds the positions has become axis `to` of the output.
  Course Moved(int input, int to, int output) const {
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

  // What the op says of positions along an axis of an input.
  AxisMap Map(int input, int axis, int stride, int output) const {
    if (KindOf(node_.op) == OpKind::kElementwise) {
      const int broadcast = view_.output(output).shape.rank() - view_.input(input).shape.rank();
      return {AxisMap::kKept, axis + broadcast};
    }
    const AxisRule rule = AxisRuleOf(node_.op);
    if (rule == nullptr || !TraitsOf(node_.op).has_data(input)) return {};
    const Result<AxisMap> map = rule(view_, {input, axis, stride});
    return map.ok() ? *map : AxisMap();
  }

  // The inputs that have the positions must agree on where they go. For time, the others must be
  // the same at every step: they may have no axis that goes there too, but one of size 1.
  Course ByRule(int output) {
    const bool time = trace_.kind == AxisKind::kTime;
    Course result;
    AxisMap map;
    for (int i = 0; i < view_.input_count(); ++i) {
      if (KindAt(i) != Course::kAlong) continue;
      map = Map(i, AxisAt(i), trace_.courses[node_.inputs[i]].stride, output);
      reach_ = map.reach;
      if (map.kind == AxisMap::kLast && view_.input(i).shape[AxisAt(i)] == trace_.size)
        return {Course::kLatest};
      if (map.kind != AxisMap::kKept || (time && map.fixes_size)) return kLost;
      const Course course =
          map.stride > 0 ? Course{Course::kAlong, map.stride} : Moved(i, map.axis, output);
      if (course.kind == Course::kLost || (result.stride > 0 && result.stride != course.stride))
        return kLost;
      result = course;
    }
    for (int i = 0; i < view_.input_count() && time; ++i) {
      if (!view_.has_input(i) || KindAt(i) == Course::kAlong) continue;
      const Shape& shape = view_.input(i).shape;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const AxisMap other = Map(i, axis, StridesOf(shape)[axis], output);
        if (other.kind == AxisMap::kKept && other.axis == map.axis && shape[axis] != 1)
          return kLost;
      }
    }
    return result;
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

  const Graph& graph_;
  const Node& node_;
  NodeView view_;
  const AxisTrace& trace_;
  std::optional<WindowAxis> reach_;
};

std::vector<int> IntsIn(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace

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
    Follower follower(graph, node, trace);
    if (along && IsRecurrent(node.op) && follower.steps()) trace.stepping.push_back(index);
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
        trace.obstacle = follower.Obstacle();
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

void EmitResized(Emitter& emitter, const AxisTrace& trace, const Node& node, TensorId x, int size) {
  const Graph& graph = emitter.graph();
  const int axis = node.inputs.empty() ? -1 : trace.AxisIn(graph, node.inputs[0]);
  if (axis < 0) return;
  if (KindOf(node.op) != OpKind::kView) {
    Node copy = node;
    copy.inputs[0] = x;
    if (node.op == OpCode::kGather && trace.courses[node.outputs[0]].kind == Course::kLatest) {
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
