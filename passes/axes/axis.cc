#include "passes/axes/axis.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ops/movement/view.h"
#include "ops/registry.h"
#include "ops/traits.h"
#include "passes/axes/tables.h"

namespace rondo {
namespace {

constexpr Course kLost = {Course::kLost};

// The rules for one node that has an input along the axis.
class Follower {
 public:
  Follower(const Graph& graph, const Node& node, AxisTrace& trace, bool nested)
      : graph_(graph), node_(node), view_(graph.tensors, node), trace_(trace), nested_(nested) {}

  Course OutputOf(int output) {
    window_.reset();
    if (KindOf(node_.op) == OpKind::kView) return ThroughView(output);
    if (IsScan(node_.op)) return ThroughRows(output);
    return IsRecurrent(node_.op) ? ThroughRecurrent(output) : ByRule(output);
  }

  // For a stream: through which window OutputOf found the positions.
  const std::optional<WindowAxis>& window() const { return window_; }

  // Why OutputOf lost the positions.
  Status Obstacle() const {
    return Unsupported("%s reads across the steps%s",
                       DescribeNode(graph_.tensors, node_, Float32Ops()).c_str(),
                       reach_ ? Describe(*reach_).c_str() : "");
  }

  // Whether the node steps along the positions.
  bool steps() const {
    if (IsScan(node_.op)) {
      const auto scan = node_.attributes.as<ScanAttributes>();
      for (int i = scan.carried; i < scan.carried + scan.scanned; ++i) {
        if (Fills(i, 0)) return true;
      }
    }
    if (!IsRecurrent(node_.op)) return false;
    return Fills(0, TimeAxisOf(node_)) || Fills(RecurrentInput::kMask, TimeAxisOf(node_));
  }

 private:
  bool streams() const { return kKeepsHistories && trace_.kind == AxisKind::kStream; }

  // Whether a stream can give the input, which is apart from the positions, an entry for each.
  bool TakesTable(int input, int axis, int positions) {
    if (!streams()) return false;
    const Tensor& table = view_.input(input);
    const bool counts = !nested_ && node_.op == OpCode::kDiv && input == 1 &&
                        table.shape[axis] == positions && CountsAlong(table, axis);
    if (!counts && !IsUniformAlong(table, axis)) return false;
    trace_.tables.push_back({&node_, input, axis, counts});
    return true;
  }

  // The first input that has the positions along a recurrent op's batch, or -1.
  int batched_input() const {
    namespace In = RecurrentInput;
    for (const int input : {In::kX, In::kInitialState, In::kMask, In::kLengths, In::kInitialCell}) {
      if (AxisAt(input) == (input == In::kX || input == In::kMask ? 1 - TimeAxisOf(node_) : 0))
        return input;
    }
    return -1;
  }

  const Course& CourseAt(int input) const { return trace_.courses[node_.inputs[input]]; }
  Course::Kind KindAt(int input) const {
    return view_.has_input(input) ? CourseAt(input).kind : Course::kApart;
  }
  int AxisAt(int input) const {
    return view_.has_input(input) ? trace_.AxisIn(graph_, node_.inputs[input]) : -1;
  }
  // Whether that axis of the input holds the positions and nothing else.
  bool Fills(int input, int axis) const {
    return AxisAt(input) == axis && view_.input(input).shape[axis] == CourseAt(input).size;
  }

  // The axis of `input` that holds the positions has become axis `to` of the output.
  Course Moved(int input, int to, int output) const {
    const Shape& x = view_.input(input).shape;
    const Shape& y = view_.output(output).shape;
    const int from = AxisAt(input);
    if (to < 0 || y[to] != x[from]) return kLost;
    const int inner = CourseAt(input).stride / StridesOf(x)[from];
    return {Course::kAlong, StridesOf(y)[to] * inner, CourseAt(input).size};
  }

  // Likewise, by way of a window.
  Course Slid(int input, const WindowAxis& window, int to, int output) {
    const Shape& y = view_.output(output).shape;
    if (!Fills(input, AxisAt(input)) || y[to] < 2) return kLost;
    for (int i = 0; i < view_.input_count(); ++i) {
      if (i != input && KindAt(i) == Course::kAlong) return kLost;
    }
    window_ = window;
    return {Course::kAlong, StridesOf(y)[to], y[to]};
  }

  Course ThroughView(int output) {
    const Shape& x = view_.input(0).shape;
    const View view = (*ViewsOf(view_))[output];
    if (IsReshape(view, x)) return CourseAt(0);
    const int axis = AxisAt(0);
    const int stride = StridesOf(x)[axis];
    const int moving = MovingAlong(view, x, axis);
    const int first = view.offset / stride % x[axis];
    if (moving >= 0 && view.strides[moving] == stride && view.shape[moving] == x[axis])
      return Moved(0, moving, output);
    if (moving >= 0) {
      if (!streams() || view.strides[moving] < 0) return kLost;
      const WindowAxis slice = {.pixels = x[axis],
                                .stops = view.shape[moving],
                                .stride = view.strides[moving] / stride,
                                .pad_before = -first};
      return Slid(0, slice, moving, output);
    }
    const bool last = Fills(0, axis) && first == x[axis] - 1;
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

  // The window that the node slides along the positions of an input, if it is one. To a stream, so
  // are a concatenation, which pads them, and a transposed convolution.
  std::optional<WindowAxis> WindowOver(int input, const AxisMap& map) const {
    const int axis = AxisAt(input);
    if (node_.op == OpCode::kTransposeConv && input == 0 && (axis == 1 || axis == 2)) {
      const Window window = *WindowOfLayer(view_);
      return axis == 1 ? window.height : window.width;
    }
    if (node_.op != OpCode::kConcat) return map.reach;
    WindowAxis padding = {view_.input(input).shape[axis], view_.output(0).shape[axis]};
    if (padding.is_pointwise()) return std::nullopt;
    for (int i = 0; i < input; ++i) padding.pad_before += view_.input(i).shape[axis];
    padding.pad_after = padding.stops - padding.pixels - padding.pad_before;
    return padding;
  }

  // The inputs that have the positions must agree on where they go. For time, the others must be
  // the same at every step: they may have no axis that goes there too, but one of size 1.
  Course ByRule(int output) {
    const bool time = trace_.kind != AxisKind::kBatch;
    Course result;
    AxisMap map;
    for (int i = 0; i < view_.input_count(); ++i) {
      if (KindAt(i) != Course::kAlong) continue;
      map = Map(i, AxisAt(i), CourseAt(i).stride, output);
      reach_ = map.reach;
      if (const auto window = streams() ? WindowOver(i, map) : std::nullopt)
        return Slid(i, *window, AxisAt(i), output);
      if (map.kind == AxisMap::kLast && Fills(i, AxisAt(i))) return {Course::kLatest};
      if (map.kind != AxisMap::kKept || (time && map.fixes_size)) return kLost;
      const Course course = map.stride > 0 ? Course{Course::kAlong, map.stride, CourseAt(i).size}
                                           : Moved(i, map.axis, output);
      if (course.kind == Course::kLost || (result.stride > 0 && result != course)) return kLost;
      result = course;
    }
    for (int i = 0; i < view_.input_count() && time; ++i) {
      if (!view_.has_input(i) || KindAt(i) == Course::kAlong) continue;
      const Shape& shape = view_.input(i).shape;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const AxisMap other = Map(i, axis, StridesOf(shape)[axis], output);
        if (other.kind == AxisMap::kKept && other.axis == map.axis && shape[axis] != 1 &&
            !TakesTable(i, axis, result.size))
          return kLost;
      }
    }
    return result;
  }

  Course ThroughRecurrent(int output) {
    const bool sequence = output == RecurrentOutput::kSequence;
    if (trace_.kind != AxisKind::kBatch && KindAt(0) != Course::kAlong) return kLost;
    if (!steps()) {
      for (const int state : {RecurrentInput::kInitialState, RecurrentInput::kInitialCell}) {
        if (streams() && view_.has_input(state) && KindAt(state) == Course::kApart &&
            view_.input(state).shape[0] > 1 && !TakesTable(state, 0, 0))
          return kLost;
      }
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

  // A scan that steps along the positions must get nothing else that differs between them.
  Course ThroughRows(int output) const {
    const auto scan = node_.attributes.as<ScanAttributes>();
    if (trace_.kind == AxisKind::kBatch) return kLost;
    for (int i = 0; i < view_.input_count(); ++i) {
      const bool scanned = i >= scan.carried && i < scan.carried + scan.scanned;
      if (scanned ? !Fills(i, 0) : KindAt(i) != Course::kApart) return kLost;
    }
    return output < scan.carried ? Course{Course::kLatest} : Moved(scan.carried, 0, output);
  }

  const Graph& graph_;
  const Node& node_;
  NodeView view_;
  AxisTrace& trace_;
  bool nested_;  // The node is in a scan's body.
  std::optional<WindowAxis> reach_;
  std::optional<WindowAxis> window_;
};

// Where an axis holds the positions and then only what each of them has, a stream takes its indices
// for the positions. So steps that a reshape cuts up or gathers into frames go on as the results.
Course Regrouped(const Course& course, const Shape& shape) {
  const Shape strides = StridesOf(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] * shape[axis] == course.stride * course.size &&
        (strides[axis] % course.stride == 0 || course.stride % strides[axis] == 0))
      return {Course::kAlong, strides[axis], shape[axis]};
  }
  return course;
}

void FollowBlock(const Graph& graph, int block, AxisTrace& trace);

// Follows a scan's body until each carried value has the course of its next value.
void SettleBody(const Graph& graph, const Node& node, AxisTrace& trace) {
  const Block& body = graph.blocks[node.blocks[0]];
  for (bool changed = true; std::exchange(changed, false);) {
    FollowBlock(graph, node.blocks[0], trace);
    for (int i = 0; i < node.attributes.as<ScanAttributes>().carried; ++i) {
      Course& carried = trace.courses[body.inputs[i]];
      const Course next = trace.courses[body.outputs[i]];
      if (next == carried || carried == kLost) continue;
      if (next.kind == Course::kApart && trace.kind == AxisKind::kBatch) continue;
      carried = carried.kind == Course::kApart && next.kind == Course::kAlong ? next : kLost;
      changed = true;
    }
  }
}

// The courses of the outputs of a scan that does not step along the positions. A carried value that
// starts apart from them may take them up.
std::vector<Course> ThroughBody(const Graph& graph, const Node& node, AxisTrace& trace) {
  const auto scan = node.attributes.as<ScanAttributes>();
  const Block& body = graph.blocks[node.blocks[0]];
  std::vector<Course> outputs(node.outputs.size(), kLost);
  for (std::size_t i = 0; i < body.inputs.size(); ++i) {
    const Course& course = trace.courses[body.inputs[i]] = trace.courses[node.inputs[i]];
    if (course.kind == Course::kAlong && trace.AxisIn(graph, body.inputs[i]) < 0) return outputs;
    const bool scanned =
        std::cmp_greater_equal(i, scan.carried) && std::cmp_less(i, scan.carried + scan.scanned);
    if (scanned && trace.AxisIn(graph, node.inputs[i]) == 0) return outputs;
  }
  // Which values take them up shows when the positions only have to stay apart.
  const AxisKind kind = std::exchange(trace.kind, AxisKind::kBatch);
  SettleBody(graph, node, trace);
  trace.kind = kind;
  if (kKeepsHistories && kind == AxisKind::kStream) {
    for (int i = 0; i < scan.carried; ++i) {
      Course& carried = trace.courses[body.inputs[i]];
      if (carried.kind != Course::kAlong || trace.AxisIn(graph, node.inputs[i]) >= 0) continue;
      carried = Regrouped(carried, graph.tensors[body.inputs[i]].shape);
      const int axis = trace.AxisIn(graph, body.inputs[i]);
      if (!IsUniformAlong(graph.tensors[node.inputs[i]], axis)) return outputs;
      trace.tables.push_back({&node, i, axis, false});
    }
    SettleBody(graph, node, trace);
  }
  for (int i = 0; i < std::ssize(outputs); ++i)
    outputs[i] = trace.courses[i < scan.carried ? body.inputs[i] : body.outputs[i]];
  return outputs;
}

void FollowBlock(const Graph& graph, int block, AxisTrace& trace) {
  const bool stream = kKeepsHistories && trace.kind == AxisKind::kStream;
  const std::vector<Node>& nodes = graph.blocks[block].nodes;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    const auto reads = [&](Course::Kind sought) {
      return std::any_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
        return id != kNone && trace.courses[id].kind == sought;
      });
    };
    const bool along = reads(Course::kAlong);
    const bool lost = reads(Course::kLost);
    const bool latest = reads(Course::kLatest);
    Follower follower(graph, node, trace, block != 0);
    const bool steps = follower.steps();
    if (block == 0 && steps) trace.stepping.push_back(index);
    const bool enters =
        IsScan(node.op) && along && !lost && !steps && trace.kind != AxisKind::kTime;
    const std::vector<Course> from_body =
        enters ? ThroughBody(graph, node, trace) : std::vector<Course>();
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      const TensorId id = node.outputs[output];
      if (id == kNone) continue;
      Course& course = trace.courses[id];
      if (!along) {
        course = {lost ? Course::kLost : latest ? Course::kLatest : Course::kApart};
        continue;
      }
      // The rules divide by strides, and those of an empty tensor may be 0.
      const bool ends = lost || latest || graph.tensors[id].shape.size() == 0;
      course = ends ? kLost : enters ? from_body[output] : follower.OutputOf(output);
      // A body starts anew in each row, so it can carry nothing from call to call.
      if (block != 0 && (steps || follower.window() || course.kind == Course::kLatest))
        course = kLost;
      if (stream && course.kind == Course::kAlong) {
        trace.windows[id] = follower.window();
        course = Regrouped(course, graph.tensors[id].shape);
      }
      if (course.kind == Course::kAlong && trace.AxisIn(graph, id) < 0) course = kLost;
      if (course.kind == Course::kLatest && trace.kind == AxisKind::kBatch) course = kLost;
      if (course.kind == Course::kLost && block == 0 && trace.obstacle.ok()) {
        trace.first_obstacle = index;
        trace.obstacle = follower.Obstacle();
      }
    }
  }
}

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
    const int period = strides[axis] * shape[axis];
    if (stride % strides[axis] == 0 && period % stride == 0 && period / stride % size == 0)
      return axis;
  }
  return -1;
}

int AxisTrace::AxisIn(const Graph& graph, TensorId id) const {
  const bool along = id < std::ssize(courses) && courses[id].kind == Course::kAlong;
  return along ? AxisHolding(graph.tensors[id].shape, courses[id].stride, courses[id].size) : -1;
}

Result<Window> WindowOfLayer(const NodeView& node) {
  if (!IsConvolution(node.op()))
    return SlidingWindowOf(node, node.attributes<WindowAttributes>().size);
  return SlidingWindowOf(node, {node.input(1).shape[1], node.input(1).shape[2]});
}

std::string Describe(const WindowAxis& window) {
  std::string text;
  if (window.taps > 1 || window.stride > 1) {
    text = Format(", in windows of %d with stride %d and dilation %d", window.taps, window.stride,
                  window.dilation);
  }
  if (window.pad_before != 0 || window.pad_after != 0)
    text += Format(", padding them by %d before and %d after", window.pad_before, window.pad_after);
  return text;
}

AxisTrace FollowAxis(const Graph& graph, const std::vector<int>& input_axes, AxisKind kind) {
  AxisTrace trace{.kind = kind, .courses = std::vector<Course>(graph.tensors.size())};
  if (kKeepsHistories && kind == AxisKind::kStream) trace.windows.resize(graph.tensors.size());
  for (std::size_t i = 0; i < input_axes.size(); ++i) {
    const int axis = input_axes[i];
    if (axis < 0) continue;
    const TensorId id = graph.main().inputs[i];
    trace.size = graph.tensors[id].shape[axis];
    trace.courses[id] =
        graph.tensors[id].shape.size() > 0
            ? Course{Course::kAlong, StridesOf(graph.tensors[id].shape)[axis], trace.size}
            : kLost;
  }
  FollowBlock(graph, 0, trace);
  return trace;
}

int TimeAxisOf(const Node& node) { return node.attributes.as<RecurrentAttributes>().time_axis(); }

int StepsOf(const Graph& graph, const Node& node) {
  if (IsScan(node.op)) return RowCount(graph, node);
  return graph.tensors[node.inputs[0]].shape[TimeAxisOf(node)];
}

int BatchOf(const Graph& graph, const Node& node) {
  return graph.tensors[node.inputs[0]].shape[1 - TimeAxisOf(node)];
}

bool TakesOneStep(const Graph& graph) {
  return std::any_of(graph.main().nodes.begin(), graph.main().nodes.end(), [&](const Node& node) {
    return TakesSteps(node.op) && StepsOf(graph, node) == 1;
  });
}

}  // namespace rondo
